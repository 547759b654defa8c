// The published Qwen SDK, unchanged, against the REST API.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { PATIENT, World } from './harness.mjs';

test('@qwen-code/sdk passes every check that it passes on its own daemon', PATIENT, async (t) => {
  const world = await World.create(t);
  const { url, token } = await world.serve('--agent', 'demo');
  const report = await world.run(process.execPath, `${import.meta.dirname}/peers/qwen-sdk-check.mjs`, url, token, world.cwd);
  assert.match(report, /^34 passed, 0 failed$/m);
});
