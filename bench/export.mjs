// Times the export of Agent Session Records beside `cat` and `sha256sum` of the same transcripts.
// Usage: ACPD=target/release/acpd node bench/export.mjs. It writes about 1.5 GB under the temporary folder.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import os from 'node:os';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { finished } from 'node:stream/promises';

const ACPD = path.resolve(process.env.ACPD ?? 'target/release/acpd');
const EXPORT = ['sessions', 'export', '--format', 'agent-session'];
const MB = 1e6;
const root = fs.mkdtempSync(path.join(os.tmpdir(), 'acpd-bench-'));

// Sessions are made of this project's docs and sources, which are full of words such as "token" and "key".
const repository = path.join(import.meta.dirname, '..');
/** @param {string} folder @param {string} ending */
const textOf = (folder, ending) =>
  fs.readdirSync(path.join(repository, folder), { recursive: true, encoding: 'utf8' }).filter((name) => name.endsWith(ending))
    .sort().map((name) => fs.readFileSync(path.join(repository, folder, name), 'utf8')).join('');
const [PROSE, CODE] = [textOf('docs', '.md'), textOf('crates', '.rs')];
let cursor = 0;
/** @param {string} text @param {number} length */
const take = (text, length) => text.slice((cursor += length) % (text.length - length)).slice(0, length).toWellFormed();

/** @typedef {{ chunks: number, calls: number }} Shape What one turn has: chunks of 20 characters, and tool calls with 4 kB of output. */
/** @type {Record<string, Shape>} */
const SHAPES = { mixed: { chunks: 40, calls: 2 }, chunks: { chunks: 400, calls: 0 }, tools: { chunks: 2, calls: 20 } };

/** Writes a transcript of at least `bytes`, and gives its id. @param {string} home @param {Shape} shape @param {number} bytes */
function session(home, shape, bytes) {
  const id = randomUUID();
  const file = fs.openSync(path.join(home, 'sessions', `${id}.jsonl`), 'w');
  let [seq, text, promptId] = [0, '', ''];
  /** @param {string} type @param {object} data @param {string} [subtype] */
  const record = (type, data, subtype) => {
    text += `${JSON.stringify({ seq, time: 1.8e12 + 20 * seq++, type, subtype, promptId: promptId || undefined, data })}\n`;
  };
  /** @param {string} sessionUpdate @param {object} members */
  const update = (sessionUpdate, members) => record('session_update', { update: { sessionUpdate, ...members } }, sessionUpdate);
  record('header', { version: 1, sessionId: id, cwd: '/', workspace: '/', agent: 'demo', shared: false, epoch: id, bootId: '' });
  for (let written = 0; written < bytes; written += fs.writeSync(file, text), text = '') {
    promptId = randomUUID();
    record('turn_started', { promptId, text: take(PROSE, 200) });
    update('user_message_chunk', { content: { type: 'text', text: take(PROSE, 200) } });
    for (let call = 0; call < shape.calls; call++) {
      const [toolCallId, target] = [`call_${seq}`, `/src/file${call}.rs`];
      update('tool_call', { toolCallId, name: 'Read', title: `Read ${target}`, kind: 'read', rawInput: { path: target }, locations: [{ path: target }] });
      update('tool_call_update', { toolCallId, status: 'completed', content: [{ type: 'content', content: { type: 'text', text: take(CODE, 4000) } }] });
    }
    for (let chunk = 0; chunk < shape.chunks; chunk++) update('agent_message_chunk', { content: { type: 'text', text: take(PROSE, 20) } });
    record('turn_complete', { promptId, stopReason: 'end_turn', result: { stopReason: 'end_turn' } });
  }
  fs.closeSync(file);
  return id;
}

/** @param {string} name */
function makeHome(name) {
  const home = path.join(root, name);
  fs.mkdirSync(path.join(home, 'sessions'), { recursive: true });
  return home;
}

/** @param {string} home */
const envOf = (home) => ({ HOME: root, ACPD_HOME: home, PATH: process.env.PATH });

/** Runs a command with its output piped to us and dropped. @param {string} home @param {string} program @param {string[]} args */
async function run(home, program, args) {
  const child = spawn(program, args, { cwd: path.join(home, 'sessions'), env: envOf(home), stdio: ['ignore', 'pipe', 'ignore'] });
  child.stdout.resume();
  assert.deepEqual(await once(child, 'close'), [0, null], `${program} failed`);
}

/** The median, in milliseconds. @param {number} runs @param {() => unknown} work @param {() => void} [prepare] */
async function time(runs, work, prepare) {
  const times = [];
  while (times.length < runs) {
    prepare?.();
    const start = performance.now();
    await work();
    times.push(performance.now() - start);
  }
  return times.sort((a, b) => a - b)[runs >> 1];
}

/** @param {number} value */
const ms = (value) => `${value.toFixed(value < 20 ? 1 : 0)} ms`;
/** @param {number} bytes */
const size = (bytes) => `${(bytes / MB).toFixed(bytes < 10 * MB ? 1 : 0)} MB`;
/** @param {string[]} cells */
const row = (...cells) => console.log(`| ${cells.join(' | ')} |`);
/** @param {string[]} names */
const table = (...names) => (row(...names), console.log(`|${'---|'.repeat(names.length)}`));

async function oneSession() {
  const home = makeHome('one');
  const server = spawn(ACPD, ['serve', '--port', '0', '--token', 'for-the-benchmark'], { env: envOf(home), stdio: ['ignore', 'pipe', 'ignore'] });
  try {
    const [banner] = await once(createInterface(server.stdout), 'line');
    const url = /http:\/\/[\d.:]+/.exec(banner)?.[0];
    table('One session', '`cat`', 'CLI', 'CLI, `full`', 'CLI, `metadata`', 'REST');
    /** @type {[string, number, number][]} */
    const sessions = [['mixed', 0.1 * MB, 21], ['chunks', 100 * MB, 5], ['tools', 100 * MB, 5]];
    for (const [shape, bytes, runs] of sessions) {
      const id = session(home, SHAPES[shape], bytes);
      const get = async () => {
        const request = http.get(`${url}/session/${id}/agent-session`, { headers: { authorization: 'Bearer for-the-benchmark' } });
        const [response] = await once(request, 'response');
        assert.equal(response.statusCode, 200);
        await finished(response.resume());
      };
      const times = [await time(runs, () => run(home, 'cat', [`${id}.jsonl`]))];
      for (const level of ['redacted', 'full', 'metadata']) {
        times.push(await time(runs, () => run(home, ACPD, [...EXPORT, '--session', id, '--content-level', level])));
      }
      row(`${size(bytes)}, ${shape}`, ...[...times, await time(runs, get)].map(ms));
    }
  } finally {
    server.kill();
    await once(server, 'exit');
  }
}

async function archives() {
  table('Archive', '`sha256sum`', 'First export', 'Ratio', 'Of which syncing', 'Peak memory', 'Staged', 'Manifest', 'No-op export');
  for (const [count, bytes] of [[20, 1.25 * MB], [200, 1.25 * MB], [10_000, 0.02 * MB]]) {
    const home = makeHome(`archive-${count}`);
    const files = Array.from({ length: count }, () => `${session(home, SHAPES.mixed, bytes)}.jsonl`);
    const total = files.reduce((sum, file) => sum + fs.statSync(path.join(home, 'sessions', file)).size, 0);
    execFileSync('sync');
    const hashing = await time(3, () => run(home, 'sha256sum', files));
    let folder = '';
    /** @type {{ added: number, unchanged: number, cost: Record<string, number> }[]} */
    const receipts = [];
    const bundle = () => receipts.push(JSON.parse(
      execFileSync(ACPD, [...EXPORT, '--output', folder, '--json'], { env: envOf(home), encoding: 'utf8', maxBuffer: Infinity }),
    ));
    const first = await time(3, bundle, () => (folder = path.join(home, `bundle-${receipts.length}`)));
    const again = await time(5, bundle);
    assert.deepEqual([receipts[0].added, receipts[3].unchanged], [count, count]);
    /** @param {string} name */
    const cost = (name) => receipts.slice(0, 3).map((receipt) => receipt.cost[name]).sort((a, b) => a - b)[1];
    const sizes = ['peakMemoryBytes', 'temporaryBytes', 'identityIndexBytes'].map((name) => size(cost(name)));
    row(`${count} sessions, ${size(total)}`, ms(hashing), ms(first), (first / hashing).toFixed(1), ms(cost('commitMs')), ...sizes, ms(again));
    fs.rmSync(home, { recursive: true });
  }
}

try {
  await oneSession();
  console.log();
  await archives();
} finally {
  fs.rmSync(root, { recursive: true, force: true });
}
