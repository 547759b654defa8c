// Real agents go on when the supervisor, the editor or everything is killed.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';

import { AGENTS, PATIENT, World, eventually, replyIn, updatesOf } from './harness.mjs';

const LAST = 45;
const WHOLE_REPLY = Array.from({ length: LAST }, (_, index) => `${index + 1} `).join('');

for (const agent of AGENTS) {
  test(`${agent}'s reply reaches SSE and an editor whole and once, though the supervisor is killed`, PATIENT, async (t) => {
    const world = await World.create(t);
    let server = await world.serve();
    const editor = await world.editor('acp', agent);
    const { sessionId } = await editor.open('session/new');

    // The model counts only as far as it is let, so the kill and the restart both fall inside the turn.
    const limit = `${world.root}/limit`;
    const countTo = (number) => fs.writeFileSync(limit, String(number));
    const events = [];
    async function follow(isEnough) {
      for await (const event of server.events(sessionId, events.at(-1)?.id ?? 0)) {
        if (event.id) events.push(event);
        if (isEnough(event)) return;
      }
      assert.fail('the stream ended');
    }
    const streamed = () => replyIn(updatesOf(events));

    countTo(15);
    const prompted = editor.turn(sessionId, `COUNT ${LAST} ${limit}`);
    const broken = assert.rejects(follow(() => false), /terminated/);
    await eventually('the reply has begun', () => streamed().includes(' 3 '));
    await server.kill();
    await broken;

    countTo(30);
    await eventually('the editor hears more with no supervisor', () => replyIn(editor.updates).includes(' 20 '));
    server = await world.serve();
    await follow(({ type }) => {
      if (type === 'replay_complete') countTo(LAST);
      return type === 'turn_complete' || type === 'turn_error';
    });

    const edited = await prompted;
    const stored = replyIn(await server.stored(sessionId));
    // Codex puts its warnings in the message text, ahead of the model's.
    assert.equal(stored.slice(stored.indexOf('1 2 ')).trimEnd(), WHOLE_REPLY.trimEnd());
    assert.deepEqual({ edited, streamed: streamed() }, { edited: stored, streamed: stored });
    assert.deepEqual(events.map(({ id }) => id), events.map((_, index) => events[0].id + index));
    assert.equal(events.at(-1).data.stopReason, 'end_turn');
    assert.deepEqual((await editor.call('session/list', {})).sessions.map((row) => row.sessionId), [sessionId]);
  });
}

for (const agent of ['gemini', 'qwen']) {
  test(`${agent} creates a file through fs methods with the editor gone`, PATIENT, async (t) => {
    const world = await World.create(t);
    const server = await world.serve();
    const editor = await world.editor('acp', agent, { fs: { readTextFile: true, writeTextFile: true } });
    const { sessionId } = await editor.open('session/new');
    await editor.kill();

    const file = `${world.cwd}/new.txt`;
    const { updates } = await server.turn(sessionId, `WRITEFILE ${file}`);
    const outcome = updates.findLast((update) => update?.toolCallId);
    assert.equal(outcome.status, 'completed', JSON.stringify(outcome));
    assert.equal(fs.readFileSync(file, 'utf8'), 'hello\n');
    const writes = world.payloads(sessionId, 'agent_request').filter(({ method }) => method === 'fs/write_text_file');
    assert.deepEqual(writes.map(({ params }) => params.path), [file]);
  });
}

test("gemini's mode is set again after a kill of every process", PATIENT, async (t) => {
  const world = await World.create(t);
  let editor = await world.editor('acp', 'gemini');
  const { sessionId } = await editor.open('session/new');
  await editor.turn(sessionId, 'Remember TOKEN-a');
  await editor.call('session/set_mode', { sessionId, modeId: 'yolo' });

  await world.killAll();
  editor = await world.editor('acp', 'gemini');
  const resumed = await editor.open('session/resume', { sessionId });
  await editor.turn(sessionId, 'RUNSHELL <<touch unasked.txt>>');

  const opened = world.payloads(sessionId, 'agent_session').map(({ state }) => state.modes.currentModeId);
  assert.deepEqual(opened, ['default', 'default'], 'the agent itself forgets the mode');
  assert.equal(resumed.modes.currentModeId, 'yolo');
  assert.deepEqual(editor.permissions, []);
  assert.ok(fs.existsSync(`${world.cwd}/unasked.txt`));
});
