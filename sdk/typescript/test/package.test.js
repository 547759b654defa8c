import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';

import { BINARY, run, startDaemon } from './daemon.js';

const source = path.join(import.meta.dirname, '..');

test("the packed SDK, in an empty project, runs and type-checks the README's example", async (t) => {
  const { root, url, token } = await startDaemon(t);
  const project = path.join(root, 'project');
  fs.mkdirSync(project);
  const inProject = (command, args, env) => run(command, args, { cwd: project, env });
  // Packing would build dist/ anew, under the tests that run beside this one.
  const { stdout: packed } = await run('npm', ['pack', '--ignore-scripts', '--pack-destination', root], { cwd: source });
  await inProject('npm', ['init', '--yes']);
  await inProject('npm', ['install', '--no-audit', '--prefer-offline', path.join(root, packed.trim())]);

  const [, example] = fs.readFileSync(path.join(source, 'README.md'), 'utf8').match(/```js\n(.*?)```/s);
  fs.writeFileSync(path.join(project, 'example.mjs'), example);
  const { stdout } = await inProject(process.execPath, ['example.mjs'], { ACPD_URL: url, ACPD_TOKEN: token });
  assert.equal(stdout, '1 2 3 \nAllowed.\n/count 3\n');

  const typed = `declare const process: { env: { ACPD_URL: string; ACPD_TOKEN: string } };\n${example}`;
  const misuse = '// @ts-expect-error: the types are not `any`\n(await session.status()).nonesuch;';
  fs.writeFileSync(path.join(project, 'example.mts'), typed + misuse);
  const flags = ['--noEmit', '--strict', '--module', 'nodenext', '--skipDefaultLibCheck'];
  await inProject(path.join(source, 'node_modules/.bin/tsc'), [...flags, 'example.mts']);
});

test("the README's address has the daemon's usual port, which fetch does not block", async () => {
  const [, url, port] = fs.readFileSync(path.join(source, 'README.md'), 'utf8').match(/ACPD_URL=(\S+:(\d+))/);
  assert.match((await run(BINARY, ['serve', '--help'])).stdout, new RegExp(`default: ${port}\\b`));
  const dispatcher = { dispatch: () => assert.fail('it would be sent') };
  await assert.rejects(fetch(url, { dispatcher }), ({ cause }) => cause.message === 'it would be sent');
});
