// The published client acpx, through `acpd acp`.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';

import { ACPD, PATIENT, PEERS, World, recalled } from './harness.mjs';

const acpx = (world, ...args) =>
  world.run(`${PEERS}/node_modules/.bin/acpx`, '--agent', `'${ACPD}' acp --agent claude`, '--format', 'quiet', ...args);

async function sessions(world) {
  const listed = JSON.parse(await world.run(ACPD, 'sessions', 'list', '--json'));
  return listed.map(({ sourceType, turnCount }) => ({ sourceType, turnCount }));
}

test('acpx runs a one-shot prompt, and its session has acpx as the source', PATIENT, async (t) => {
  const world = await World.create(t);
  const reply = await acpx(world, '--approve-all', 'exec', 'RUNSHELL <<touch proof.txt>>');
  assert.equal(reply.trim(), 'tool done');
  assert.ok(fs.existsSync(`${world.cwd}/proof.txt`));
  assert.deepEqual(await sessions(world), [{ sourceType: 'acpx', turnCount: 1 }]);
});

test('acpx keeps a named session over two calls, a stop of acpd and a kill of every process', PATIENT, async (t) => {
  const world = await World.create(t);
  const prompt = (text) => acpx(world, 'prompt', '--session', 'notes', text);
  await acpx(world, 'sessions', 'new', '--name', 'notes');
  assert.equal((await prompt('Remember TOKEN-a')).trim(), 'mock reply');
  assert.deepEqual(recalled(await prompt('RECALL')), ['TOKEN-a']);

  // acpx holds its `acpd acp` open between calls, so that one must reconnect.
  await world.run(ACPD, 'stop');
  assert.deepEqual(recalled(await prompt('RECALL')), ['TOKEN-a']);

  await world.killAll();
  assert.deepEqual(recalled(await prompt('RECALL')), ['TOKEN-a']);
  assert.deepEqual(await sessions(world), [{ sourceType: 'acpx', turnCount: 4 }]);
});
