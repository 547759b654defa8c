// Times acpd beside its peers on the same work, on loopback. Parts: start, agent, list, history, alone, relay.
import { execFileSync, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

import {
  ACPD, BURST, Daemon, INITIALIZE, TOKEN, editor, endAll, envOf, folder, freePort, median, medianOf, megabytes, ms, note,
  pidsUnder, qwenCommand, run, say, scan, started, table,
} from './kit.mjs';

const SESSIONS = Number(process.env.SESSIONS ?? 10_000), TURNS = 500, TURN_BYTES = 40_000, CHUNKS = 100_000;

// qwen serve takes 0.2 s a session through its API, so its stores are written as files.
function qwenTranscript(name, source, turns, reply) {
  const cwd = folder('qwen', name, 'ws'), sessionId = randomUUID();
  let parentUuid = null, text = '';
  const add = (record) => {
    const uuid = randomUUID();
    text += `${JSON.stringify({ uuid, parentUuid, sessionId, timestamp: new Date().toISOString(), cwd, version: '0.24.4', ...record })}\n`;
    parentUuid = uuid;
  };
  add({ type: 'system', subtype: 'session_source', systemPayload: source });
  for (let turn = 0; turn < turns; turn++) {
    add({ type: 'user', provenance: 'real_user', message: { role: 'user', parts: [{ text: `question ${turn}` }] } });
    add({ type: 'assistant', provenance: 'assistant_output', model: 'mock', message: { role: 'model', parts: [{ text: reply }] } });
  }
  fs.writeFileSync(path.join(folder('qwen', name, '.qwen/projects', cwd.replace(/[^a-zA-Z0-9]/g, '-'), 'chats'), `${sessionId}.jsonl`), text);
  return sessionId;
}

const perDaemon = {
  async start(who) {
    const times = [];
    for (let run = 0; run < 5; run++) {
      let daemon;
      times.push(await ms(async () => { daemon = await started(who, 'start'); }));
      if (run === 4) await sleep(3000), note('supervisor alone, idle (MB PSS)', who, megabytes([daemon.child.pid]));
      await daemon.stop();
    }
    note('start to first list, empty store (ms)', who, median(times));
  },

  // Both daemons run the same real agent, Qwen Code, against the same mock model.
  async agent(who) {
    let daemon = await started(who, 'agent');
    const ids = [], creates = [], replies = [];
    for (let run = 0; run < 7; run++) {
      await sleep(6000);
      replies.push(await ms(async () => {
        creates.push(await ms(async () => ids.push(await daemon.create({ sourceType: 'bench' }))));
        await daemon.turn(ids.at(-1), 'hello');
      }));
    }
    note('create with source (ms)', who, median(creates));
    note('create to first reply (ms)', who, median(replies));
    note('later turn (ms)', who, await medianOf(15, () => ms(() => daemon.turn(ids.at(-1), 'again'))));
    note('7 live sessions, agents included (MB PSS)', who, megabytes(pidsUnder(daemon.home)));
    daemon.child.kill('SIGKILL');
    await once(daemon.child, 'exit');
    note('supervisor killed to next reply (ms)', who, await ms(async () => {
      daemon = await started(who, 'agent');
      await daemon.call('POST', `/session/${ids.at(-1)}/resume`, { cwd: daemon.workspace });
      await daemon.turn(ids.at(-1), 'back');
    }));
    await daemon.stop();
  },

  async list(who) {
    const sourceOf = (index) => ({ sourceType: index % 500 ? 'bot' : 'editor', sourceId: `n${index}` });
    if (who === 'qwen') for (let index = 0; index < SESSIONS; index++) qwenTranscript('list', sourceOf(index), 1, 'answer');
    else {
      const filler = await started(who, 'list', 'demo');
      let next = 0;
      await Promise.all(Array.from({ length: 8 }, async () => {
        while (next < SESSIONS) {
          const id = await filler.create(sourceOf(next++));
          await filler.turn(id, 'question');
          await filler.call('DELETE', `/session/${id}`);
        }
      }));
      await filler.stop();
    }
    let daemon;
    note(`start to first list, ${SESSIONS} stored (ms)`, who, await ms(async () => { daemon = await started(who, 'list', 'demo'); }));
    await sleep(6000);
    const page = (query, rows) => ms(async () => {
      const { sessions } = await daemon.call('GET', `${daemon.listRoute}?${query}`);
      if (sessions.length !== rows) throw new Error(`${query}: ${sessions.length} rows, not ${rows}`);
    });
    // Pages are 3 s apart, as a person asks for them: back to back, a short-lived cache would answer.
    const spaced = (query, rows) => medianOf(5, async () => (await sleep(3000), page(query, rows)));
    note('page of 20 (ms)', who, await spaced('size=20', 20));
    note('page filtered by source (ms)', who, await spaced('size=100&sourceType=editor', Math.min(100, Math.ceil(SESSIONS / 500))));
    await daemon.stop();
  },

  // One session of 500 turns and 20 MB. acpd's was made by the burst agent, so an agent's own reload is not in its figures.
  async history(who) {
    let id;
    if (who === 'qwen') id = qwenTranscript('history', { sourceType: 'bench' }, TURNS, 'lorem '.repeat(TURN_BYTES / 6));
    else {
      const filler = await started(who, 'history', 'burst');
      id = await filler.create({ sourceType: 'bench' });
      for (let turn = 0; turn < TURNS; turn++) await filler.turn(id, `100 ${TURN_BYTES / 100}`);
      await filler.call('DELETE', `/session/${id}`);
      await filler.stop();
    }
    const daemon = await started(who, 'history', 'burst'), disk = () => parseInt(execFileSync('du', ['-sk', daemon.home]));
    await sleep(6000);
    note('20 MB session: first transcript page (ms)', who, await ms(() => daemon.call('GET', `/session/${id}/transcript?limit=100`)));
    note('20 MB session: load (ms)', who, await ms(() => daemon.call('POST', `/session/${id}/load`, { cwd: daemon.workspace })));
    const before = disk();
    note('20 MB session: branch (ms)', who, await medianOf(3, () => ms(() => daemon.call('POST', `/session/${id}/branch`, {}))));
    note('20 MB session: disk per branch (kB)', who, (disk() - before) / 3);
    await daemon.stop();
  },
};

/** The least that any process per session can take: the agent alone on a pipe, started and initialized beforehand. */
async function agentAlone() {
  const home = folder('pipe', 'agent');
  note('create to first reply (ms)', 'pipe', await medianOf(5, async () => {
    const client = await editor(home, await qwenCommand(home));
    await sleep(3000);
    const taken = await ms(async () => {
      const { sessionId } = await client.ask('session/new', { cwd: `${home}/ws`, mcpServers: [] });
      await client.ask('session/prompt', { sessionId, ...say('hello') });
    });
    return await endAll(home), taken;
  }));
}

async function noteRelay(who, turn) {
  let delivered = CHUNKS;
  const time = await medianOf(5, () => ms(async () => { delivered = Math.min(delivered, await turn(`${CHUNKS} 100`)); }));
  note(`relay ${CHUNKS} chunks (ms)`, who, time);
  note('relay: fewest chunks delivered', who, String(delivered));
}

async function relayOverStdio(who, command) {
  const home = folder(who.replace(' ', '-'), 'stdio'), client = await editor(home, command);
  const { sessionId } = await client.ask('session/new', { cwd: `${home}/ws`, mcpServers: [] });
  const turn = (text) => client.turn(sessionId, text);
  note('one-chunk turn (ms)', who, await medianOf(201, () => ms(() => turn('1 10'))));
  await noteRelay(who, turn);
  await endAll(home);
}

async function relayOverSse(who, daemon, eventsRoute, prompt, end) {
  const events = await daemon.open('GET', eventsRoute, undefined, { accept: 'text/event-stream' });
  const turn = async (text) => (await Promise.all([scan(events, end), prompt(text)]))[0];
  note('one-chunk turn (ms)', who, await medianOf(201, () => ms(() => turn('1 10'))));
  await noteRelay(who, turn);
  await daemon.stop();
}

/** The least that a turn can spend on the disk: one synced append as it starts, and one as it ends. */
async function syncsAlone() {
  const file = fs.openSync(`${folder('disk')}/turns`, 'a');
  const append = () => (fs.writeSync(file, Buffer.alloc(450)), fs.fdatasyncSync(file));
  note('one-chunk turn (ms)', 'two syncs', await medianOf(201, () => ms(() => (append(), append()))));
  fs.closeSync(file);
}

async function relay() {
  await relayOverStdio('pipe', BURST.split(' '));

  const home = folder('sandbox-agent'), port = await freePort();
  fs.writeFileSync(`${folder('sandbox-agent', '.local/share/sandbox-agent/bin/agent_processes')}/mock-acp`, `#!/bin/sh\nexec ${BURST}\n`, { mode: 0o755 });
  const peer = await new Daemon(home, port, spawn('sandbox-agent', ['server', '--host', '127.0.0.1', '--port', `${port}`, '--token', TOKEN, '--no-telemetry'],
    { env: { ...envOf(home), SANDBOX_AGENT_REQUIRE_PREINSTALL: '1', RUST_LOG: 'error' }, stdio: 'ignore' })).ready('/v1/health');
  let id = 0;
  const rpc = (method, params) => peer.call('POST', '/v1/acp/bench?agent=mock', { jsonrpc: '2.0', id: ++id, method, params });
  await rpc('initialize', INITIALIZE);
  const { sessionId } = (await rpc('session/new', { cwd: home, mcpServers: [] })).result;
  await relayOverSse('sandbox-agent', peer, '/v1/acp/bench', (text) => rpc('session/prompt', { sessionId, ...say(text) }), '"stopReason"');

  const acpxHome = folder('acpx'), acpx = (...args) => spawn('acpx', ['--agent', BURST, '--format', 'json', ...args], { env: envOf(acpxHome), cwd: acpxHome, stdio: ['ignore', 'pipe', 'ignore'] });
  await once(acpx('sessions', 'new'), 'exit');
  await noteRelay('acpx', (text) => scan(acpx('prompt', text).stdout, '"stopReason"')).catch((error) => note(`relay ${CHUNKS} chunks (ms)`, 'acpx', error.message));
  await endAll(acpxHome);

  await syncsAlone();
  await relayOverStdio('acpd stdio', [ACPD, 'acp', '--agent-command', BURST]);
  const ours = await started('acpd', 'relay', 'burst'), session = await ours.create();
  await relayOverSse('acpd', ours, `/session/${session}/events`, (text) => ours.call('POST', `/session/${session}/prompt`, say(text)), '"turn_complete"');
}

// Each row's peer, and how many times less than the peer acpd is to need.
const TARGETS = [
  ['start to first list, empty store (ms)', 'qwen', 50],
  [`start to first list, ${SESSIONS} stored (ms)`, 'qwen', 30],
  ['supervisor alone, idle (MB PSS)', 'qwen', 15],
  ['create with source (ms)', 'qwen', 20],
  ['page of 20 (ms)', 'qwen', 50],
  ['page filtered by source (ms)', 'qwen', 1000],
  ['supervisor killed to next reply (ms)', 'qwen', 30],
  ['20 MB session: first transcript page (ms)', 'qwen', 20],
  ['20 MB session: load (ms)', 'qwen', 5],
  ['20 MB session: branch (ms)', 'qwen', 100],
  ['20 MB session: disk per branch (kB)', 'qwen', 100],
  [`relay ${CHUNKS} chunks (ms)`, 'sandbox-agent', 5],
  ['one-chunk turn (ms)', 'sandbox-agent', 1 / 2],
  ['create to first reply (ms)', 'qwen', 1 / 1.6],
];

function printRatios() {
  console.table(TARGETS.flatMap(([row, peer, target]) => ['acpd', 'acpd stdio'].filter((who) => table[row]?.[who] && table[row][peer]).map((who) => {
    const ratio = table[row][peer] / table[row][who];
    return { row, who, peer, ratio: Number(ratio.toPrecision(3)), target, holds: ratio >= target };
  })));
}

const both = (part) => async () => { for (const who of ['qwen', 'acpd']) await part(who); };
await run({ ...Object.fromEntries(Object.entries(perDaemon).map(([name, part]) => [name, both(part)])), alone: agentAlone, relay }, printRatios);
