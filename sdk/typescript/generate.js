// Writes src/generated from the daemon's schemas and from ACP's.
import fs from 'node:fs';

import openapiTS, { astToString } from 'openapi-typescript';

const read = (specifier) => JSON.parse(fs.readFileSync(new URL(import.meta.resolve(specifier)), 'utf8'));

/** A JSON Schema's definitions as an OpenAPI document. */
function asOpenApi(schemas) {
  // The generator would overwrite each variant's tag with the name of its type.
  const text = JSON.stringify(schemas, (key, value) => (key === 'discriminator' ? undefined : value));
  const components = { schemas: JSON.parse(text.replaceAll('#/$defs/', '#/components/schemas/')) };
  return { openapi: '3.1.0', info: { title: '', version: '' }, components };
}

/** The payload of each type of record, by the record's name. */
function payloads(records) {
  const entries = records.map(({ properties: { type, subtype, data, systemPayload } }) => [
    (subtype ?? type).const,
    systemPayload ?? data,
  ]);
  const properties = Object.fromEntries(entries.filter(([name]) => name));
  return { type: 'object', properties, required: Object.keys(properties) };
}

const transcript = read('../../schemas/transcript.schema.json');
const documents = {
  api: read('../../schemas/openapi.json'),
  records: asOpenApi({ ...transcript.$defs, Payloads: payloads(transcript.oneOf) }),
  acp: asOpenApi(read('@agentclientprotocol/sdk/schema/v1/schema.json').$defs),
};

const folder = new URL('src/generated/', import.meta.url);
fs.mkdirSync(folder, { recursive: true });
for (const [name, document] of Object.entries(documents)) {
  const types = await openapiTS(document, { defaultNonNullable: false, emptyObjectsUnknown: true });
  fs.writeFileSync(new URL(`${name}.ts`, folder), astToString(types));
}
