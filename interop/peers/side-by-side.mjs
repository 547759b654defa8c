#!/usr/bin/env node
// Times acpd beside its peers on the same work, on loopback, and prints one table.
//   PEERS=DIR [ACPD=path/to/acpd] node side-by-side.mjs [start] [agent] [list] [history] [relay]
// Without ACPD only the peers run. SESSIONS sets the size of the stored list (10000). JSON=FILE also saves the figures.
import { execFileSync, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

// The daemons and agents run in other folders, so a relative path would not be found.
const [PEERS, ACPD] = [process.env.PEERS, process.env.ACPD].map((given) => given && path.resolve(given));
if (!PEERS) throw new Error('run install.sh and set PEERS');
const here = import.meta.dirname, TOKEN = 'side-by-side-token-0123456789abcdef';
const SESSIONS = Number(process.env.SESSIONS ?? 10_000), TURNS = 500, TURN_BYTES = 40_000, CHUNKS = 100_000;
const PATH = `${PEERS}/node22/bin:${PEERS}/node_modules/.bin:/usr/bin:/bin`;
const BURST = `/usr/bin/python3 -S ${here}/burst-agent.py`;
const root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'sbs-')));
const folder = (...parts) => (fs.mkdirSync(path.join(root, ...parts), { recursive: true }), path.join(root, ...parts));
const table = {};
const note = (row, who, value) => { (table[row] ??= {})[who] = typeof value === 'number' ? Number(value.toPrecision(3)) : value; };
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const say = (text) => ({ prompt: [{ type: 'text', text }] });

async function ms(work) { const from = performance.now(); await work(); return performance.now() - from; }
async function medianOf(runs, measure) { const all = []; while (all.length < runs) all.push(await measure()); return median(all); }
async function freePort() {
  const server = net.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await new Promise((done) => server.close(done));
  return port;
}

// Every process started here has its HOME under root, which also finds those that left the process tree.
const pidsUnder = (dir) => fs.readdirSync('/proc').filter((pid) => {
  const isInside = (entry) => `${entry}/`.startsWith(`HOME=${dir}/`);
  try { return /^\d+$/.test(pid) && fs.readFileSync(`/proc/${pid}/environ`, 'utf8').split('\0').some(isInside); } catch { return false; }
}).map(Number);
const megabytes = (pids) => pids.reduce((sum, pid) => {
  try { return sum + /^Pss:\s+(\d+)/m.exec(fs.readFileSync(`/proc/${pid}/smaps_rollup`, 'latin1'))[1] / 1024; } catch { return sum; }
}, 0);
async function endAll(dir) {
  for (const signal of ['SIGTERM', 'SIGKILL']) {
    for (const pid of pidsUnder(dir)) try { process.kill(pid, signal); } catch { /* it has ended already */ }
    for (let wait = 0; wait < 100 && pidsUnder(dir).length; wait++) await sleep(50);
  }
}

class Daemon {
  agent = new http.Agent({ keepAlive: true, noDelay: true, timeout: 4000 });
  constructor(home, port, child) { Object.assign(this, { home, port, child, workspace: path.join(home, 'ws') }); }
  open(method, route, body, headers) {
    return new Promise((resolve, reject) => http.request({
      host: '127.0.0.1', port: this.port, method, path: route, agent: this.agent, timeout: 300_000,
      headers: { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json', ...headers },
    }, resolve).on('error', reject).on('timeout', () => reject(new Error(`${route} timed out`))).end(body && JSON.stringify(body)));
  }
  async call(method, route, body) {
    const response = await this.open(method, route, body), text = Buffer.concat(await response.toArray()).toString();
    if (response.statusCode >= 300) throw new Error(`${method} ${route}: ${response.statusCode} ${text.slice(0, 200)}`);
    return text && JSON.parse(text);
  }
  async ready(route) {
    for (const end = Date.now() + 120_000; ; await sleep(2)) {
      try { return await this.call('GET', route), this; } catch (error) { if (Date.now() > end || this.child.exitCode !== null) throw error; }
    }
  }
  get listRoute() { return `/workspace/${encodeURIComponent(this.workspace)}/sessions`; }
  async create(extra) { return (await this.call('POST', '/session', { cwd: this.workspace, sessionScope: 'thread', ...extra })).sessionId; }
  async turn(id, text) {
    const { lastEventId } = await this.call('POST', `/session/${id}/prompt`, say(text));
    const events = await this.open('GET', `/session/${id}/events`, undefined, { 'last-event-id': lastEventId });
    await scan(events, '"turn_complete"');
    events.destroy();
  }
  stop() { this.agent.destroy(); return endAll(this.home); }
}

// Reads until `end` appears, and gives the number of message chunks that came first.
function scan(stream, end) {
  return new Promise((resolve, reject) => {
    let chunks = 0, rest = Buffer.alloc(0);
    const closed = () => reject(new Error(`the stream ended before ${end}`));
    const read = (bytes) => {
      const all = Buffer.concat([rest, bytes]), whole = all.subarray(0, all.lastIndexOf(10) + 1);
      rest = all.subarray(whole.length);
      for (let at = -1; (at = whole.indexOf('"agent_message_chunk"', at + 1)) >= 0;) chunks++;
      if (whole.includes('"turn_error"')) reject(new Error(whole.toString().slice(-400)));
      if (whole.includes(end)) { stream.off('data', read).off('end', closed).off('error', reject); resolve(chunks); }
    };
    stream.on('data', read).on('end', closed).on('error', reject);
  });
}

const model = spawn(process.execPath, [`${here}/mock-model.mjs`, '0'], { stdio: ['ignore', 'pipe', 'inherit'] });
const modelPort = String((await once(model.stdout, 'data'))[0]).match(/\d+/)[0];
const envOf = (home) => ({ PATH, PEERS, HOME: home, ACPD_HOME: `${home}/acpd`, TOKEN });

// `agent` picks what acpd runs; qwen serve can run only its own.
async function launch(who, name, agent = 'qwen') {
  const home = folder(who, name), workspace = folder(who, name, 'ws'), port = await freePort();
  const agentFlags = { demo: ['--agent', 'demo'], burst: ['--agent-command', BURST], qwen: ['--agent-command', `${here}/agent.sh qwen ${home} ${modelPort}`] }[agent];
  const [command, ...args] = who === 'acpd' ? [ACPD, 'serve', '--port', port, '--token', TOKEN, '--workspace', workspace, ...agentFlags]
    : [`${here}/qwen-serve.sh`, port, workspace, home, modelPort];
  return new Daemon(home, port, spawn(command, args.map(String), { env: envOf(home), stdio: 'ignore' }));
}
async function started(...what) { const daemon = await launch(...what); return daemon.ready(daemon.listRoute); }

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

async function noteRelay(who, turn) {
  let delivered = CHUNKS;
  const time = await medianOf(5, () => ms(async () => { delivered = Math.min(delivered, await turn(`${CHUNKS} 100`)); }));
  note(`relay ${CHUNKS} chunks (ms)`, who, time);
  note('relay: fewest chunks delivered', who, String(delivered));
}
const INITIALIZE = { protocolVersion: 1, clientCapabilities: {} };

async function relayOverStdio(who, [command, ...args]) {
  const home = folder(who.replace(' ', '-'), 'stdio'), child = spawn(command, args, { env: envOf(home), cwd: home, stdio: ['pipe', 'pipe', 'ignore'] });
  let id = 0;
  const send = (method, params) => child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: ++id, method, params })}\n`);
  const ask = async (method, params) => {
    send(method, params);
    for (let text = ''; ;) {
      text += (await once(child.stdout, 'data'))[0];
      const reply = text.split('\n').slice(0, -1).map((line) => JSON.parse(line)).find((message) => message.id === id && !message.method);
      if (reply) return reply.result;
    }
  };
  await ask('initialize', INITIALIZE);
  const { sessionId } = await ask('session/new', { cwd: home, mcpServers: [] });
  const turn = (text) => (send('session/prompt', { sessionId, ...say(text) }), scan(child.stdout, '"stopReason"'));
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

  if (!ACPD) return;
  await relayOverStdio('acpd stdio', [ACPD, 'acp', '--agent-command', BURST]);
  const ours = await started('acpd', 'relay', 'burst'), session = await ours.create();
  await relayOverSse('acpd', ours, `/session/${session}/events`, (text) => ours.call('POST', `/session/${session}/prompt`, say(text)), '"turn_complete"');
}

try {
  for (const part of process.argv.length > 2 ? process.argv.slice(2) : [...Object.keys(perDaemon), 'relay']) {
    if (part === 'relay') await relay();
    else for (const who of ACPD ? ['qwen', 'acpd'] : ['qwen']) await perDaemon[part](who);
  }
} finally {
  console.table(table);
  if (process.env.JSON) fs.writeFileSync(process.env.JSON, JSON.stringify(table, null, 1));
  model.kill();
  await endAll(root);
  fs.rmSync(root, { recursive: true, force: true });
}
