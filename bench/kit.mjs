// What the benchmarks share: a scratch folder, a mock model, daemons to drive, and a table of figures.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

// The daemons and agents run in other folders, so a relative path would not be found.
export const [PEERS, ACPD] = [process.env.PEERS, process.env.ACPD].map((given) => given && path.resolve(given));
if (!PEERS || !ACPD) throw new Error('run this through `just bench`, or set PEERS and ACPD');
const here = path.resolve(import.meta.dirname, '../interop/peers');
export const TOKEN = 'side-by-side-token-0123456789abcdef';
export const INITIALIZE = { protocolVersion: 1, clientCapabilities: {} };
const CHUNK = '"agent_message_chunk"';
const PATH = `${PEERS}/node22/bin:${PEERS}/node_modules/.bin:/usr/bin:/bin`;
export const BURST = `/usr/bin/python3 -S ${here}/burst-agent.py`;
const root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'sbs-')));
export const folder = (...parts) => (fs.mkdirSync(path.join(root, ...parts), { recursive: true }), path.join(root, ...parts));
export const table = {};
export const note = (row, who, value) => { (table[row] ??= {})[who] = typeof value === 'number' ? Number(value.toPrecision(3)) : value; };
export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
export const say = (text) => ({ prompt: [{ type: 'text', text }] });

export async function ms(work) { const from = performance.now(); await work(); return performance.now() - from; }
export async function medianOf(runs, measure) { const all = []; while (all.length < runs) all.push(await measure()); return median(all); }
export async function freePort() {
  const server = net.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await new Promise((done) => server.close(done));
  return port;
}

// Every process started here has its HOME under root, which also finds those that left the process tree.
export const pidsUnder = (dir) => fs.readdirSync('/proc').filter((pid) => {
  const isInside = (entry) => `${entry}/`.startsWith(`HOME=${dir}/`);
  try { return /^\d+$/.test(pid) && fs.readFileSync(`/proc/${pid}/environ`, 'utf8').split('\0').some(isInside); } catch { return false; }
}).map(Number);
export const megabytes = (pids) => pids.reduce((sum, pid) => {
  try { return sum + /^Pss:\s+(\d+)/m.exec(fs.readFileSync(`/proc/${pid}/smaps_rollup`, 'latin1'))[1] / 1024; } catch { return sum; }
}, 0);
export async function endAll(dir) {
  for (const signal of ['SIGTERM', 'SIGKILL']) {
    for (const pid of pidsUnder(dir)) try { process.kill(pid, signal); } catch { /* it has ended already */ }
    for (let wait = 0; wait < 100 && pidsUnder(dir).length; wait++) await sleep(50);
  }
}

export class Daemon {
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
  async turn(id, text, follow = (events) => scan(events, '"turn_complete"')) {
    const { lastEventId } = await this.call('POST', `/session/${id}/prompt`, say(text));
    const events = await this.open('GET', `/session/${id}/events`, undefined, { 'last-event-id': lastEventId });
    return follow(events).finally(() => events.destroy());
  }
  stop() { this.agent.destroy(); return endAll(this.home); }
}

/** A listener for a stream's data, which gives `take` only whole lines. */
export function inLines(take) {
  let rest = [];
  return (bytes) => {
    rest.push(bytes);
    if (!bytes.includes(10)) return;
    const all = Buffer.concat(rest), whole = all.subarray(0, all.lastIndexOf(10) + 1);
    rest = [all.subarray(whole.length)];
    take(whole);
  };
}

/** Reads until `find` makes something of the lines that have come. */
function readUntil(stream, find) {
  return new Promise((resolve, reject) => {
    const closed = () => reject(new Error('the stream ended early'));
    const read = inLines((lines) => {
      if (lines.includes('"turn_error"')) return reject(new Error(lines.toString().slice(-400)));
      const found = find(lines);
      if (found === undefined) return;
      stream.off('data', read).off('end', closed).off('error', reject);
      resolve(found);
    });
    stream.on('data', read).on('end', closed).on('error', reject);
  });
}

/** Reads until `end` appears, and gives the number of message chunks that came first. */
export function scan(stream, end) {
  let chunks = 0;
  return readUntil(stream, (lines) => {
    for (let at = -1; (at = lines.indexOf(CHUNK, at + 1)) >= 0;) chunks++;
    if (lines.includes(end)) return chunks;
  });
}

/** Gives the first message that `isIt` accepts. Each has a line, after any SSE field name. Chunks are not parsed. */
export const message = (stream, isIt) => readUntil(stream, (lines) => lines.toString().split('\n')
  .filter((line) => line.includes('{') && !line.includes(CHUNK)).map((line) => JSON.parse(line.slice(line.indexOf('{')))).find(isIt));

let model;
/** Starts the mock model when it is first needed. */
async function modelPort() {
  model ??= spawn(process.execPath, [`${here}/mock-model.mjs`, '0'], { stdio: ['ignore', 'pipe', 'inherit'] });
  return model.port ??= String((await once(model.stdout, 'data'))[0]).match(/\d+/)[0];
}
export const envOf = (home) => ({ PATH, PEERS, HOME: home, ACPD_HOME: `${home}/acpd`, TOKEN });

export const qwenCommand = async (home) => [`${here}/agent.sh`, 'qwen', home, await modelPort()];

// `agent` picks what acpd runs; qwen serve can run only its own.
export async function launch(who, name, agent = 'qwen') {
  const home = folder(who, name), workspace = folder(who, name, 'ws'), port = await freePort();
  const agentFlags = agent === 'demo' ? ['--agent', agent] : ['--agent-command', agent === 'burst' ? BURST : (await qwenCommand(home)).join(' ')];
  const [command, ...args] = who === 'acpd' ? [ACPD, 'serve', '--port', port, '--token', TOKEN, '--workspace', workspace, ...agentFlags]
    : [`${here}/qwen-serve.sh`, port, workspace, home, await modelPort()];
  return new Daemon(home, port, spawn(command, args.map(String), { env: envOf(home), stdio: 'ignore' }));
}
export async function started(...what) { const daemon = await launch(...what); return daemon.ready(daemon.listRoute); }

/** An initialized ACP client on a command's stdio. */
export function editor(home, [command, ...args]) {
  const child = spawn(command, args, { env: envOf(home), cwd: folder(path.relative(root, home), 'ws'), stdio: ['pipe', 'pipe', 'ignore'] });
  return acpClient(child.stdout, (message) => child.stdin.write(`${JSON.stringify(message)}\n`));
}

/** `turn` gives the number of chunks in the reply. `hear` sees each message that comes before an answer. */
export async function acpClient(input, write) {
  let id = 0;
  const send = (members) => write({ jsonrpc: '2.0', ...members });
  // Qwen Code waits 2 s for an answer to a request of its own.
  const refuse = (heard) => 'id' in heard && send({ id: heard.id, error: { code: -32601, message: 'Method not found' } });
  const ask = async (method, params, hear = refuse) => {
    send({ id: ++id, method, params });
    const { result, error } = await message(input, (heard) => (heard.method ? void hear(heard) : heard.id === id));
    if (error) throw new Error(`${method}: ${error.message}`);
    return result;
  };
  await ask('initialize', INITIALIZE);
  const turn = (sessionId, text) => (send({ id: ++id, method: 'session/prompt', params: { sessionId, ...say(text) } }), scan(input, '"stopReason"'));
  return { ask, send, turn };
}

/** Runs the parts that the command line names, or all, and prints the table. */
export async function run(parts, report = () => {}) {
  try {
    for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts)) await parts[name]();
  } finally {
    console.table(table);
    report();
    if (process.env.JSON) fs.writeFileSync(process.env.JSON, JSON.stringify(table, null, 1));
    model?.kill();
    await endAll(root);
    fs.rmSync(root, { recursive: true, force: true });
  }
}
