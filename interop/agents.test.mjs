// Each real agent keeps its context across a kill of every process, and in branches.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';

import { AGENTS, PATIENT, World, promptsIn, recalled, replyIn } from './harness.mjs';

const SOURCE = { sourceType: 'interop', sourceId: 'run-1' };
const sourceOf = ({ sourceType, sourceId }) => ({ sourceType, sourceId });
const NO_SOURCE = sourceOf({});

// OpenCode ignores a fork's cursor. Gemini and Qwen have no standard fork.
const BRANCH_CONTEXT = {
  claude: { earlier: 'native', head: 'native' },
  codex: { earlier: 'native', head: 'native' },
  gemini: { earlier: 'replayed', head: 'replayed' },
  opencode: { earlier: 'replayed', head: 'native' },
  qwen: { earlier: 'replayed', head: 'replayed' },
};

for (const agent of AGENTS) {
  test(`${agent} outlives a kill of every process, and branches`, PATIENT, async (t) => {
    const world = await World.create(t);
    let server = await world.serve();
    const created = await server.post('/session', { agent, sessionScope: 'thread', ...SOURCE });
    const id = created.sessionId;
    assert.equal(created.sourcePersisted, true);

    const heard = { prompts: '', replies: '' };
    async function say(text) {
      const turn = await server.turn(id, text);
      heard.prompts += text;
      heard.replies += turn.reply;
      return turn;
    }
    const listed = async (sessionId) => (await server.get('/sessions')).sessions.find((row) => row.sessionId === sessionId);
    const recall = async (sessionId) => recalled((await server.turn(sessionId, 'RECALL')).reply);

    const first = await say('Remember TOKEN-a');
    await say('Remember TOKEN-b');
    const tool = await say('RUNSHELL <<echo ran | tee -a proof.txt>>');
    assert.equal(tool.asked, 1);
    assert.equal(fs.readFileSync(`${world.cwd}/proof.txt`, 'utf8'), 'ran\n');

    await world.killAll();
    server = await world.serve();

    await t.test('the list shows the source', async () => {
      const row = await listed(id);
      assert.deepEqual([sourceOf(row), row.isLive, row.turnCount], [SOURCE, false, 3]);
    });

    await t.test('a resume is native, and recalls both tokens', async () => {
      const resumed = await server.post(`/session/${id}/resume`);
      assert.deepEqual(recalled((await say('RECALL')).reply), ['TOKEN-a', 'TOKEN-b']);
      assert.deepEqual([resumed.contextRestored, sourceOf(resumed)], ['native', SOURCE]);
    });

    await t.test('nothing is stored or run twice', async () => {
      const stored = await server.stored(id);
      assert.deepEqual({ prompts: promptsIn(stored), replies: replyIn(stored) }, heard);
      // A late replay would be in the live turn too, and so in both sides of the comparison above.
      assert.equal(heard.replies.match(/mock reply/g).length, 2);
      const calls = (updates) => updates.filter((update) => update?.toolCallId);
      assert.deepEqual(calls(stored), calls(tool.updates));
      assert.equal(fs.readFileSync(`${world.cwd}/proof.txt`, 'utf8'), 'ran\n');
    });

    await t.test('a branch at the first turn recalls only its token, and has no source', async () => {
      const { sessionId } = await server.post(`/session/${id}/branch`, { atRecordId: first.checkpoint });
      const resumed = await server.post(`/session/${sessionId}/resume`);
      assert.deepEqual(await recall(sessionId), ['TOKEN-a']);
      await server.close(sessionId);
      assert.deepEqual([sourceOf(resumed), sourceOf(await listed(sessionId))], [NO_SOURCE, NO_SOURCE]);
      assert.equal(resumed.contextRestored, BRANCH_CONTEXT[agent].earlier);
    });

    await t.test('a branch at the head recalls both, and then it and its parent go apart', async () => {
      const branch = await server.post(`/session/${id}/branch`);
      await say('Remember TOKEN-parent');
      await server.turn(branch.sessionId, 'Remember TOKEN-branch');
      assert.deepEqual(await recall(branch.sessionId), ['TOKEN-a', 'TOKEN-b', 'TOKEN-branch']);
      assert.deepEqual(await recall(id), ['TOKEN-a', 'TOKEN-b', 'TOKEN-parent']);
      assert.deepEqual([branch.contextRestored, sourceOf(branch)], [BRANCH_CONTEXT[agent].head, NO_SOURCE]);
    });
  });
}

test('a branch from claude onto codex has the history, and keeps it across a kill', PATIENT, async (t) => {
  const world = await World.create(t);
  let server = await world.serve();
  const parent = await server.post('/session', { agent: 'claude', sessionScope: 'thread', ...SOURCE });
  await server.turn(parent.sessionId, 'Remember TOKEN-a');

  const branch = await server.post(`/session/${parent.sessionId}/branch`, { agent: 'codex' });
  assert.deepEqual([branch.agent, branch.contextRestored, sourceOf(branch)], ['codex', 'replayed', NO_SOURCE]);
  await server.turn(branch.sessionId, 'Remember TOKEN-b');
  assert.match(world.payloads(branch.sessionId, 'agent_session')[0].agentInfo.name, /codex/);

  await world.killAll();
  server = await world.serve();
  assert.equal((await server.post(`/session/${branch.sessionId}/resume`)).contextRestored, 'native');
  assert.deepEqual(recalled((await server.turn(branch.sessionId, 'RECALL')).reply), ['TOKEN-a', 'TOKEN-b']);
});
