// Gives each test its own home, workspace and mock model, with a REST client and an editor to drive acpd.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import os from 'node:os';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { Readable, Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';

export const { ACPD, PEERS } = process.env;
assert.ok(ACPD && PEERS, 'run these tests through interop/run.sh');
export const requirePeer = createRequire(path.join(PEERS, 'package.json'));
const acp = requirePeer('@agentclientprotocol/sdk/unstable');

export const AGENTS = ['claude', 'codex', 'gemini', 'opencode', 'qwen'];
/** Test options. Only a failing test ever takes this long. */
export const PATIENT = { timeout: 600_000 };

export const blocks = (text) => [{ type: 'text', text }];
export const allow = ({ options }) => ({
  outcome: { outcome: 'selected', optionId: options.find(({ kind }) => kind === 'allow_once').optionId },
});
const textOf = (kind) => (updates) =>
  updates.filter((update) => update?.sessionUpdate === kind).map((update) => update.content.text).join('');
export const promptsIn = textOf('user_message_chunk');
export const replyIn = textOf('agent_message_chunk');
export const updatesOf = (events) => events.map((event) => event.data.update);

/** The tokens that the mock model found in its context, from its answer to RECALL. */
export function recalled(reply) {
  assert.match(reply, /RECALLED:/);
  return (reply.match(/TOKEN-\w+/g) ?? []).sort();
}

/** For what gives no event, such as the end of a process that is not our child. */
export async function eventually(what, probe) {
  for (const deadline = Date.now() + 120_000; !probe(); await sleep(20)) {
    assert.ok(Date.now() < deadline, `timed out waiting until ${what}`);
  }
}

async function firstLine(child) {
  for await (const line of createInterface(child.stdout)) return line;
  assert.fail(`${child.spawnargs.join(' ')} ended without a word`);
}

export class World {
  /** Its processes end with the test `t`. Its files stay only if the test fails. */
  static async create(t) {
    const world = new World();
    const model = spawn(process.execPath, [`${import.meta.dirname}/peers/mock-model.mjs`, '0'], {
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    t.after(async () => {
      model.kill();
      await world.killAll();
      if (t.passed) fs.rmSync(world.root, { recursive: true, force: true });
      else t.diagnostic(`transcripts and logs are kept in ${world.home}; stderr ended with:\n${world.#stderr.slice(-2000)}`);
    });
    const [port] = (await firstLine(model)).match(/\d+/);
    const command = (name) => [`${import.meta.dirname}/peers/agent.sh`, name, path.join(world.root, name), port];
    const config = AGENTS.map((name) => `[agents.${name}]\ncommand = ${JSON.stringify(command(name))}\n`);
    fs.writeFileSync(path.join(world.home, 'config.toml'), config.join(''));
    return world;
  }

  root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'acpd-')));
  home = path.join(this.root, 'acpd');
  cwd = path.join(this.root, 'work');
  env = { HOME: this.root, TMPDIR: this.root, ACPD_HOME: this.home, PEERS, PATH: `${PEERS}/node22/bin:/usr/bin:/bin` };
  #stderr = '';

  constructor() {
    for (const folder of [this.home, this.cwd]) fs.mkdirSync(folder);
  }

  spawn(program, args) {
    const child = spawn(program, args, { cwd: this.cwd, env: this.env });
    child.stderr.on('data', (text) => (this.#stderr += text));
    return child;
  }

  /** Runs a command that must succeed, and gives its stdout. */
  async run(program, ...args) {
    const child = this.spawn(program, args);
    child.stdin.end();
    const [chunks, [code]] = await Promise.all([child.stdout.toArray(), once(child, 'exit')]);
    const output = Buffer.concat(chunks).toString();
    assert.equal(code, 0, `${args.join(' ')}: ${output}`);
    return output;
  }

  async serve(...args) {
    const child = this.spawn(ACPD, ['serve', '--port', '0', ...args]);
    const [url] = (await firstLine(child)).match(/http:\/\/[\d.:]+/);
    return new Server(child, url, fs.readFileSync(path.join(this.home, 'token'), 'utf8').trim());
  }

  /** Starts `acpd acp` or `acpd child`, and initializes it. */
  async editor(subcommand, agent, clientCapabilities = {}) {
    const editor = new Editor(this.spawn(ACPD, [subcommand, '--agent', agent]), this.cwd);
    const clientInfo = { name: 'Test Editor', version: '1' };
    editor.initialized = await editor.call('initialize', { protocolVersion: 1, clientCapabilities, clientInfo });
    return editor;
  }

  /** The payloads of one kind of record. */
  payloads(id, kind) {
    const text = fs.readFileSync(path.join(this.home, 'sessions', `${id}.jsonl`), 'utf8');
    const records = text.split('\n').slice(0, -1).map((line) => JSON.parse(line));
    return records.filter(({ type, subtype }) => kind === (subtype ?? type)).map((record) => record.systemPayload ?? record.data);
  }

  /** Our processes are known by their HOME, which also finds those that left the process tree. */
  #pids() {
    const isOurs = (entry) => `${entry}/`.startsWith(`HOME=${this.root}/`);
    return fs.readdirSync('/proc').map(Number).filter((pid) => {
      try {
        return pid && fs.readFileSync(`/proc/${pid}/environ`, 'utf8').split('\0').some(isOurs);
      } catch {
        return false;
      }
    });
  }

  /** SIGKILLs everything but the model at one stroke: all are stopped first, so that none sees another go. */
  killAll() {
    return eventually('every process is gone', () => {
      const pids = this.#pids();
      for (const signal of ['SIGSTOP', 'SIGKILL']) {
        for (const pid of pids) {
          try {
            process.kill(pid, signal);
          } catch {
            // It has ended already.
          }
        }
      }
      return pids.length === 0;
    });
  }
}

class Program {
  constructor(child) {
    this.child = child;
    this.exited = once(child, 'exit');
  }

  async kill() {
    this.child.kill('SIGKILL');
    await this.exited;
  }
}

class Server extends Program {
  constructor(child, url, token) {
    super(child);
    Object.assign(this, { url, token });
  }

  async #open(method, route, body, extra) {
    const headers = { authorization: `Bearer ${this.token}`, 'content-type': 'application/json', ...extra };
    const response = await fetch(this.url + route, { method, headers, body: body && JSON.stringify(body) });
    if (!response.ok) assert.fail(`${method} ${route}: ${response.status} ${await response.text()}`);
    return response;
  }

  async get(route) {
    return (await this.#open('GET', route)).json();
  }

  async post(route, body = {}) {
    return (await this.#open('POST', route, body)).json();
  }

  async cancel(id) {
    await this.#open('POST', `/session/${id}/cancel`, {});
  }

  async close(id) {
    await this.#open('DELETE', `/session/${id}`);
  }

  /** A session's SSE events after a cursor. */
  async *events(id, after) {
    const response = await this.#open('GET', `/session/${id}/events`, undefined, { 'last-event-id': after });
    let rest = '';
    for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
      const lines = (rest + text).split('\n');
      rest = lines.pop();
      yield* lines.filter((line) => line.startsWith('data: ')).map((line) => JSON.parse(line.slice('data: '.length)));
    }
  }

  /** Runs a turn that must end well, and allows whatever it asks. */
  async turn(id, text) {
    const { lastEventId } = await this.post(`/session/${id}/prompt`, { prompt: blocks(text) });
    const events = [];
    let asked = 0;
    for await (const event of this.events(id, lastEventId)) {
      const { type, data } = event;
      events.push(event);
      assert.notEqual(type, 'turn_error', data.message);
      if (type === 'permission_request') {
        asked++;
        await this.post(`/session/${id}/permission/${data.requestId}`, allow(data));
      } else if (type === 'turn_complete') {
        assert.equal(data.stopReason, 'end_turn');
        const updates = updatesOf(events);
        return { updates, reply: replyIn(updates), asked, checkpoint: data.branchPoint.checkpointUuid };
      }
    }
    assert.fail(`the stream ended after ${JSON.stringify(events.at(-1))}`);
  }

  /** Every update in a session's transcript. */
  async stored(id, cursor) {
    const query = new URLSearchParams({ limit: 500, ...(cursor && { cursor }) });
    const page = await this.get(`/session/${id}/transcript?${query}`);
    return [...page.events.map((event) => event.data), ...(page.hasMore ? await this.stored(id, page.nextCursor) : [])];
  }
}

/** A client made with the official SDK, which allows whatever it is asked. */
class Editor extends Program {
  updates = [];
  permissions = [];
  /** The messages as they were on the wire, before the SDK read them. */
  sent = [];
  received = [];

  constructor(child, cwd) {
    super(child);
    this.cwd = cwd;
    const tap = (log) => new TransformStream({
      transform(message, next) {
        log.push(structuredClone(message));
        next.enqueue(message);
      },
    });
    const wire = acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout));
    const outgoing = tap(this.sent);
    // A broken pipe is reported by the request that it fails.
    outgoing.readable.pipeTo(wire.writable).catch(() => {});
    this.connection = acp.client({ name: 'interop' })
      .onNotification('session/update', ({ params }) => void this.updates.push(params.update))
      .onRequest('session/request_permission', ({ params }) => {
        this.permissions.push(params);
        return allow(params);
      })
      .connect({ writable: outgoing.writable, readable: wire.readable.pipeThrough(tap(this.received)) });
  }

  call(method, params) {
    return this.connection.agent.request(method, params);
  }

  /** For `session/new`, `load`, `resume` and `fork`. */
  open(method, params) {
    return this.call(method, { cwd: this.cwd, mcpServers: [], ...params });
  }

  /** Runs a turn that must end well, and gives the reply. */
  async turn(sessionId, text) {
    const from = this.updates.length;
    const { stopReason } = await this.call('session/prompt', { sessionId, prompt: blocks(text) });
    assert.equal(stopReason, 'end_turn');
    return replyIn(this.updates.slice(from));
  }
}
