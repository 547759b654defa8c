// Each real agent's session exports as Agent Session Records. ASR_CHECK may name a checker to run on them too.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { test } from 'node:test';

import { ACPD, AGENTS, PATIENT, World, blocks } from './harness.mjs';

const LEVELS = ['full', 'redacted', 'metadata'];
const SECRET = `ghp_${'Zq7'.repeat(12)}`;
const ours = (record) => record._meta['local.acpd'];
const ofType = (records, type) => records.filter((record) => record.type === type);
const textOf = (message) => message.content.map((part) => part.text ?? '').join('');

/** Brings the bundle of a level up to date, and gives the receipt and each session's stream. */
async function bundle(world, level) {
  const folder = `${world.root}/${level}`;
  const args = ['sessions', 'export', '--format', 'agent-session', '--content-level', level, '--output', folder, '--json'];
  const receipt = JSON.parse(await world.run(ACPD, ...args));
  const { sessions } = JSON.parse(fs.readFileSync(`${folder}/manifest.json`, 'utf8'));
  const streams = {};
  for (const { sessionId, file, sha256 } of sessions) {
    streams[sessionId] = fs.readFileSync(`${folder}/${file}`, 'utf8');
    assert.equal(createHash('sha256').update(streams[sessionId]).digest('hex'), sha256);
  }
  return { receipt, streams, files: sessions.map(({ file }) => `${folder}/${file}`) };
}

/** Starts a long reply, and waits until it is under way or, with `cancel`, has been cancelled. */
async function slowReply(server, id, { cancel }) {
  const { lastEventId } = await server.post(`/session/${id}/prompt`, { prompt: blocks('SLOWTEXT') });
  for await (const { type, data } of server.events(id, lastEventId)) {
    const hasBegun = data.update?.content?.text?.includes('tick');
    if (cancel ? type === 'turn_complete' : hasBegun) return;
    if (hasBegun) await server.cancel(id);
  }
}

for (const agent of AGENTS) {
  test(`${agent}'s tool calls, cancel, crash and branch export at every level`, PATIENT, async (t) => {
    const world = await World.create(t);
    let server = await world.serve();
    const { sessionId: id } = await server.post('/session', { agent, sessionScope: 'thread' });
    fs.writeFileSync(`${world.cwd}/key.txt`, `${SECRET}\n`);
    await server.turn(id, 'RUNSHELL <<cat key.txt | tee copy.txt>>');
    await server.turn(id, `WRITEFILE ${world.cwd}/new.txt`);
    await slowReply(server, id, { cancel: true });
    await slowReply(server, id, { cancel: false });
    const live = await bundle(world, 'full');
    assert.equal(live.receipt.read[0].acquisition, 'live');
    await world.killAll();
    const crashed = await bundle(world, 'full');

    server = await world.serve();
    await server.post(`/session/${id}/resume`);
    await server.turn(id, `Remember TOKEN-a and ${SECRET}`);
    const { sessionId: branchId } = await server.post(`/session/${id}/branch`);
    await server.turn(branchId, 'Remember TOKEN-b');

    for (const level of LEVELS) {
      const { receipt, streams, files } = await bundle(world, level);
      const [records, branch] = [id, branchId].map((id) => streams[id].trimEnd().split('\n').map((line) => JSON.parse(line)));
      assert.deepEqual(records.map((record) => ours(record).seq), records.map((_, index) => index));
      assert.equal(new Set(branch.map((record) => record.id)).size, branch.length);
      const ends = ofType(records, 'local.acpd/turn_end').map((end) => ours(end).stopReason ?? ours(end).code);
      assert.deepEqual(ends, ['end_turn', 'end_turn', 'cancelled', 'interrupted', 'end_turn']);
      assert.equal(ofType(records, 'message').filter(({ status }) => status === 'interrupted').length, 2);
      const calls = ofType(records, 'tool_call').map(({ callId }) => callId);
      assert.equal(calls.length, 2);
      for (const [type, field, value] of [['approval', 'decision', 'approved'], ['tool_result', 'status', 'completed']]) {
        assert.deepEqual(ofType(records, type).map((record) => [record.callId, record[field]]), calls.map((call) => [call, value]));
      }

      const { parent } = branch[0];
      assert.deepEqual([parent.kind, parent.session], ['fork', `local.acpd:${id}`]);
      const own = branch.slice(branch.findIndex((record) => record.id === parent.copiedThrough) + 1);
      assert.deepEqual([branch, own].map((part) => ofType(part, 'local.acpd/turn_end').length), [6, 1]);

      const all = streams[id] + streams[branchId];
      assert.deepEqual([all.includes('Zq7'), all.includes(world.cwd)], [level === 'full', level !== 'metadata']);
      if (level === 'full') {
        assert.ok(crashed.streams[id].startsWith(live.streams[id]) && streams[id].startsWith(crashed.streams[id]));
        assert.deepEqual([crashed.receipt.appended, receipt.appended, receipt.replaced], [1, 1, 0]);
        const replies = ofType(records, 'message').filter(({ role }) => role === 'assistant');
        const chunks = world.payloads(id, 'agent_message_chunk').map(({ update }) => update.content.text);
        assert.equal(replies.map(textOf).join(''), chunks.join(''));
        const [output] = ofType(records, 'tool_result');
        assert.ok((output.exec?.output ?? textOf(output)).includes(SECRET));
        // The mock model has no tool of Codex's that writes a file, so it uses the shell.
        const changes = ofType(records, 'file_change').map((change) => [change.path, change.status, change.after?.text ?? change.edits[0].newText]);
        assert.deepEqual(changes, agent === 'codex' ? [] : [[`${world.cwd}/new.txt`, 'applied', 'hello\n']]);
      }
      const skip = !process.env.ASR_CHECK && 'ASR_CHECK is not set';
      await t.test(`the checker passes level ${level}`, { skip }, () => {
        assert.equal(execFileSync(process.env.ASR_CHECK, files, { encoding: 'utf8' }), '2 passed, 0 failed\n');
      });
    }
  });
}
