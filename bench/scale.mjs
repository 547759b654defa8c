// Times acpd at sizes that no peer reaches. Parts: store, huge, chain, crowd, sleep. It writes about 6 GB.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

import { ACPD, envOf, folder, medianOf, megabytes, ms, note, pidsUnder, run, say, scan, started, times } from './kit.mjs';

const SESSIONS = Number(process.env.SESSIONS ?? 100_000);
const time = async (row, runs, work) => note(`${row} (ms)`, 'acpd', await medianOf(runs, () => ms(work)));
const cli = (daemon, ...args) => execFileSync(ACPD, args, { env: envOf(daemon.home), stdio: 'pipe' });

let seed = 1;
const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
const SYLLABLES = 'con ta re pro ser mi na ko lu de ver sion in ex al or ti gra ble us'.split(' ');
const VOCABULARY = times(50_000, () => times(2 + Math.floor(random() * 3), () => SYLLABLES[Math.floor(random() * SYLLABLES.length)]).join(''));
// Word frequencies fall with rank as they do in prose.
const prose = (words) => times(words, () => VOCABULARY[Math.floor(VOCABULARY.length ** random()) - 1]).join(' ');

/** A stored session of one turn, written as a file: 100,000 through the API would take minutes. */
function writeSession(sessions, cwd, index) {
  const sessionId = randomUUID(), promptId = randomUUID(), prompt = prose(20);
  const chunk = (subtype, text) => ({ type: 'session_update', subtype, promptId, data: { update: { sessionUpdate: subtype, content: { type: 'text', text } } } });
  const records = [
    { type: 'header', data: { version: 1, sessionId, cwd, workspace: cwd, agent: 'demo', shared: false, epoch: sessionId, bootId: '' } },
    { type: 'system', subtype: 'session_source', systemPayload: { sourceType: 'bot', sourceId: `n${index}` } },
    { type: 'turn_started', promptId, data: { promptId, text: prompt } },
    chunk('user_message_chunk', prompt),
    chunk('agent_message_chunk', `${prose(200)} ticket${index}`),
    { type: 'turn_complete', promptId, data: { promptId, stopReason: 'end_turn', result: {} } },
    { type: 'system', subtype: 'session_closed', systemPayload: { reason: 'client_close' } },
  ];
  fs.writeFileSync(`${sessions}/${sessionId}.jsonl`, records.map((record, seq) => `${JSON.stringify({ seq, time: 1.7e12 + index * 1000, ...record })}\n`).join(''));
}

async function store() {
  const sessions = folder('acpd', 'store', 'acpd/sessions'), workspace = folder('acpd', 'store', 'ws'), label = `${SESSIONS} sessions:`;
  for (let index = 0; index < SESSIONS; index++) writeSession(sessions, index % 50 ? `/projects/${index % 50}` : workspace, index);
  execFileSync('sync');
  let daemon;
  const start = () => ms(async () => { daemon = await started('acpd', 'store', 'demo'); });
  const search = (words) => daemon.call('GET', `/sessions/search?q=${encodeURIComponent(words)}`);
  note(`${label} first list with no index (ms)`, 'acpd', await start());
  await time(`${label} indexing all text`, 1, async () => { while ((await search('ticket0')).unindexed); });
  note(`${label} first list after a start (ms)`, 'acpd', await medianOf(5, async () => (await daemon.stop(), start())));
  await sleep(3000);
  note(`${label} supervisor (MB PSS)`, 'acpd', megabytes([daemon.child.pid]));
  const pages = { 'page of 20': '/sessions', 'page of one folder': daemon.listRoute, 'page whose filter only the oldest meets': '/sessions?sourceType=bot&sourceId=n0' };
  for (const [row, route] of Object.entries(pages)) await time(`${label} ${row}`, 21, async () => assert.ok((await daemon.call('GET', route)).sessions.length));
  const queries = {
    'a word in one session': `ticket${SESSIONS - 1}`, 'a usual word': VOCABULARY[500], 'the commonest word': VOCABULARY[0],
    'three common words': VOCABULARY.slice(1, 4).join(' '), 'a common phrase': `"${VOCABULARY[0]} ${VOCABULARY[1]}"`, 'a prefix of 1 word in 20': 'con',
  };
  for (const [row, words] of Object.entries(queries)) await time(`${label} search for ${row}`, 9, async () => assert.ok((await search(words)).sessions[0].snippet));
  await time(`${label} acpd sessions list`, 9, () => cli(daemon, 'sessions', 'list'));
  await time(`${label} acpd sessions search`, 9, () => cli(daemon, 'sessions', 'search', VOCABULARY[500]));
  const doomed = (await daemon.call('GET', '/sessions')).sessions.map(({ sessionId }) => sessionId);
  await time(`${label} delete one`, 9, () => daemon.call('POST', '/sessions/delete', { sessionIds: [doomed.pop()] }));
  await daemon.stop();
  await time(`${label} acpd sessions list, no daemon`, 5, () => cli(daemon, 'sessions', 'list'));
}

/** Times what a client does with a long history. Each run leaves the session stored again. */
async function timeHistory(label, daemon, id) {
  const close = (sessionId) => daemon.call('DELETE', `/session/${sessionId}`);
  for (const [row, action] of [['resume', 'resume'], ['load, which gives the last page', 'load'], ['branch', 'branch']]) {
    note(`${label} ${row} (ms)`, 'acpd', await medianOf(5, async () => {
      let entered;
      const taken = await ms(async () => { entered = await daemon.call('POST', `/session/${id}/${action}`, {}); });
      return await close(entered.sessionId), taken;
    }));
  }
  await time(`${label} first page`, 5, () => daemon.call('GET', `/session/${id}/transcript`));
}

async function huge() {
  const daemon = await started('acpd', 'huge', 'burst'), id = await daemon.create();
  const size = () => fs.statSync(`${daemon.home}/acpd/sessions/${id}.jsonl`).size;
  while (size() < 2 ** 31) await daemon.turn(id, '10000 2000');
  await daemon.call('DELETE', `/session/${id}`);
  await timeHistory('2 GB session:', daemon, id);
  await time('2 GB session: delete', 1, () => daemon.call('POST', '/sessions/delete', { sessionIds: [id] }));
  await daemon.stop();
}

async function chain() {
  const daemon = await started('acpd', 'chain', 'demo');
  let id = await daemon.create();
  for (let depth = 0; depth < 1000; depth++) {
    await daemon.turn(id, '/count 1');
    const { sessionId } = await daemon.call('POST', `/session/${id}/branch`, {});
    await daemon.call('DELETE', `/session/${id}`);
    id = sessionId;
  }
  await daemon.call('DELETE', `/session/${id}`);
  await timeHistory('chain of 1,000 branches:', daemon, id);
  await daemon.stop();
}

async function crowd() {
  const daemon = await started('acpd', 'crowd', 'burst'), ids = [];
  while (ids.length < 200) ids.push(await daemon.create());
  const follow = (id) => daemon.open('GET', `/session/${id}/events`);
  const relay = async (streams, sessions, chunks) => {
    const counts = streams.map((stream) => scan(stream, '"turn_complete"'));
    await Promise.all(sessions.map((id) => daemon.call('POST', `/session/${id}/prompt`, say(`${chunks} 100`))));
    assert.deepEqual(await Promise.all(counts), streams.map(() => chunks));
  };
  const streams = await Promise.all(ids.map(follow));
  await relay(streams, ids, 1);
  await time('200 sessions at once, 5,000 chunks each', 1, () => relay(streams, ids, 5000));
  streams.forEach((stream) => stream.destroy());

  const [last, ...readers] = await Promise.all(times(64, () => follow(ids[0])));
  await time('64 readers of 100,000 chunks', 3, () => relay([last, ...readers], [ids[0]], 100_000));
  last.pause();
  await time('64 readers of 100,000 chunks, one stalled', 3, () => relay(readers, [ids[0]], 100_000));
  note('supervisor with those readers (MB PSS)', 'acpd', megabytes([daemon.child.pid]));
  await daemon.stop();
}

async function sleeping() {
  fs.writeFileSync(`${folder('acpd', 'sleep', 'acpd')}/config.toml`, 'sleep_seconds = 1\nspare_seconds = 0\n');
  const daemon = await started('acpd', 'sleep', 'burst'), before = megabytes([daemon.child.pid]), ids = [];
  while (ids.length < 1000) ids.push(await daemon.create()), await daemon.turn(ids.at(-1), '1000 100');
  while (pidsUnder(daemon.home).length > ids.length + 1) await sleep(500);
  assert.equal((await daemon.call('GET', '/sessions?size=1000')).sessions.filter(({ isAsleep }) => isAsleep).length, ids.length);
  note('1,000 asleep: each, supervisor included (MB PSS)', 'acpd', (megabytes(pidsUnder(daemon.home)) - before) / ids.length);
  await time('1,000 asleep: page of 20', 21, () => daemon.call('GET', '/sessions'));
  await time('1,000 asleep: wake one, to its reply', 9, () => daemon.turn(ids.pop(), '1 10'));
  daemon.child.kill('SIGKILL');
  await time('1,000 asleep: supervisor killed to first list', 1, () => started('acpd', 'sleep', 'burst'));
  await daemon.stop();
}

await run({ store, huge, chain, crowd, sleep: sleeping });
