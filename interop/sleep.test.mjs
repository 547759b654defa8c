// Each real agent is taken over from a spare, sleeps after it has run a tool, and wakes with its own context.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { AGENTS, PATIENT, World, eventually, recalled } from './harness.mjs';

for (const agent of AGENTS) {
  test(`${agent} serves from a spare, sleeps and wakes`, PATIENT, async (t) => {
    const world = await World.create(t);
    const config = `${world.home}/config.toml`;
    fs.writeFileSync(config, `sleep_seconds = 1\n${fs.readFileSync(config, 'utf8')}`);
    const server = await world.serve();
    const create = async () => (await server.post('/session', { agent, sessionScope: 'thread' })).sessionId;
    const first = await create();
    await server.turn(first, 'Remember TOKEN-other');
    await server.close(first);
    const spare = () => fs.readdirSync(`${world.home}/run`).find((name) => name.endsWith('.agent'));
    await eventually('a spare has started', spare);

    const [expected, id] = [spare(), await create()];
    assert.equal(`${id}.agent`, expected);
    await server.turn(id, 'Remember TOKEN-a');
    await server.turn(id, 'RUNSHELL <<echo ran | tee proof.txt>>');
    for (const token of ['TOKEN-b', 'TOKEN-c']) {
      while (!(await server.get(`/session/${id}/status`)).isAsleep) await sleep(50, undefined, { signal: t.signal });
      await server.turn(id, `Remember ${token}`);
    }
    assert.deepEqual(recalled((await server.turn(id, 'RECALL')).reply), ['TOKEN-a', 'TOKEN-b', 'TOKEN-c']);
    const restored = world.payloads(id, 'agent_session').map(({ contextRestored }) => contextRestored);
    assert.deepEqual([...new Set(restored)], ['none', 'native']);
  });
}
