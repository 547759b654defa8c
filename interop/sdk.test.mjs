// The official TypeScript ACP SDK, against `acpd acp` and a bare `acpd child`.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';

import { PATIENT, World, promptsIn, recalled, replyIn, requirePeer } from './harness.mjs';

// Fork is not yet in the stable schema.
const schema = requirePeer('@agentclientprotocol/sdk/schema/v1/schema.unstable.json');
const Ajv = requirePeer('ajv/dist/2020');
const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema(schema, 'acp');

/** Checks each message against the schema of its own method: the schema's root would take any as an extension. */
function assertValid({ sent, received }) {
  assert.notEqual(received.length, 0);
  for (const message of received.filter(({ method }) => !method?.startsWith('_'))) {
    const method = message.method ?? sent.find((request) => request.method && request.id === message.id).method;
    const isWanted = ([name, type]) => type['x-method'] === method && name.endsWith('Response') === !message.method;
    const [name] = message.error ? ['Error'] : (Object.entries(schema.$defs).find(isWanted) ?? []);
    assert.ok(name, `ACP has no method ${method}`);
    const isValid = ajv.validate(`acp#/$defs/${name}`, message.error ?? message.params ?? message.result);
    assert.ok(isValid, `${name}: ${ajv.errorsText()}: ${JSON.stringify(message)}`);
  }
}

for (const subcommand of ['acp', 'child']) {
  test(`acpd ${subcommand} runs a turn with a permission request, and a new process loads it`, PATIENT, async (t) => {
    const world = await World.create(t);
    const first = await world.editor(subcommand, 'claude');
    assert.deepEqual([first.initialized.protocolVersion, first.initialized.agentCapabilities.loadSession], [1, true]);
    const { sessionId } = await first.open('session/new');
    const prompt = 'TOKEN-a RUNSHELL <<touch proof.txt>>';
    assert.equal(await first.turn(sessionId, prompt), 'tool done');
    assert.deepEqual(first.permissions.map((request) => request.sessionId), [sessionId]);
    assert.ok(fs.existsSync(`${world.cwd}/proof.txt`));
    await first.call('session/close', { sessionId });

    const second = await world.editor(subcommand, 'claude');
    const loaded = await second.open('session/load', { sessionId });
    assert.deepEqual([promptsIn(second.updates), replyIn(second.updates)], [prompt, 'tool done']);
    assert.equal(loaded._meta.contextRestored, 'native');
    assert.deepEqual(recalled(await second.turn(sessionId, 'RECALL')), ['TOKEN-a']);
    assert.deepEqual(second.permissions, []);
    [first, second].forEach(assertValid);
  });
}

test('acpd acp lists, forks, renames, closes and deletes sessions', PATIENT, async (t) => {
  const world = await World.create(t);
  const editor = await world.editor('acp', 'claude');
  const list = async (params) => (await editor.call('session/list', { cwd: world.cwd, ...params })).sessions;
  const ids = (rows) => rows.map((row) => row.sessionId).sort();
  const offered = editor.initialized.agentCapabilities.sessionCapabilities;
  assert.deepEqual(['close', 'delete', 'fork', 'list', 'resume', 'title'].filter((name) => !offered[name]), []);

  const parent = await editor.open('session/new');
  const { sessionId } = parent;
  assert.deepEqual([parent._meta.sourceType, parent._meta.sourcePersisted], ['test-editor', true]);
  await editor.turn(sessionId, 'Remember TOKEN-a');

  const fork = await editor.open('session/fork', { sessionId });
  assert.deepEqual([fork._meta.sourceType, fork._meta.contextRestored], [undefined, 'native']);
  assert.deepEqual(ids(await list()), ids([parent, fork]));

  await editor.call('session/set_title', { sessionId, title: 'Tokens' });
  await editor.call('session/close', { sessionId });
  await assert.rejects(editor.turn(sessionId, 'Still there?'), { code: -32002 });
  const rows = await list({ _meta: { sourceType: 'test-editor' } });
  assert.deepEqual(rows.map((row) => [row.sessionId, row.title, row._meta.isLive]), [[sessionId, 'Tokens', false]]);

  await editor.call('session/delete', { sessionId });
  assert.deepEqual(ids(await list()), [fork.sessionId]);
  await assert.rejects(editor.open('session/load', { sessionId }), { code: -32002 });
  assert.deepEqual(recalled(await editor.turn(fork.sessionId, 'RECALL')), ['TOKEN-a']);
  assertValid(editor);
});
