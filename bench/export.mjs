// Times the export of Agent Session Records beside `cat` and `sha256sum` of the same transcripts.
// Parts: one, bundles. It writes about 1.5 GB.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { finished } from 'node:stream/promises';

import { ACPD, envOf, folder, median, medianOf, ms, note, run as runParts, started, times } from './kit.mjs';

const EXPORT = ['sessions', 'export', '--format', 'agent-session'];
const MB = 1e6;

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
  const file = fs.openSync(`${sessionsOf(home)}/${id}.jsonl`, 'w');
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
const makeHome = (name) => (folder('acpd', name, 'acpd/sessions'), folder('acpd', name));
/** @param {string} home */
const sessionsOf = (home) => `${home}/acpd/sessions`;
/** @param {number} runs @param {() => unknown} work */
const time = (runs, work) => medianOf(runs, () => ms(work));

/** Runs a command with its output piped to us and dropped. @param {string} home @param {string} program @param {string[]} args */
async function run(home, program, args) {
  const child = spawn(program, args, { cwd: sessionsOf(home), env: envOf(home), stdio: ['ignore', 'pipe', 'ignore'] });
  child.stdout.resume();
  assert.deepEqual(await once(child, 'close'), [0, null], `${program} failed`);
}

async function one() {
  const home = makeHome('one'), daemon = await started('acpd', 'one', 'demo');
  /** @type {[string, number, number][]} */
  const sessions = [['mixed', 0.1, 21], ['chunks', 100, 5], ['tools', 100, 5]];
  for (const [shape, megabytes, runs] of sessions) {
    const id = session(home, SHAPES[shape], megabytes * MB), label = `${megabytes} MB, ${shape}`;
    note('cat (ms)', label, await time(runs, () => run(home, 'cat', [`${id}.jsonl`])));
    for (const level of ['redacted', 'full', 'metadata']) {
      note(`command line, ${level} (ms)`, label, await time(runs, () => run(home, ACPD, [...EXPORT, '--session', id, '--content-level', level])));
    }
    note('REST (ms)', label, await time(runs, async () => {
      const response = await daemon.open('GET', `/session/${id}/agent-session`);
      assert.equal(response.statusCode, 200);
      await finished(response.resume());
    }));
  }
  await daemon.stop();
}

async function bundles() {
  for (const [count, bytes] of [[20, 1.25 * MB], [200, 1.25 * MB], [10_000, 0.02 * MB]]) {
    const home = makeHome(`bundle-${count}`), label = `${count} sessions`;
    const files = times(count, () => `${session(home, SHAPES.mixed, bytes)}.jsonl`);
    note('transcripts (MB)', label, files.reduce((sum, file) => sum + fs.statSync(`${sessionsOf(home)}/${file}`).size, 0) / MB);
    execFileSync('sync');
    note('sha256sum (ms)', label, await time(3, () => run(home, 'sha256sum', files)));
    /** @type {{ added: number, unchanged: number, cost: Record<string, number> }[]} */
    const receipts = [];
    /** @param {number} number */
    const bundle = (number) => receipts.push(JSON.parse(
      execFileSync(ACPD, [...EXPORT, '--output', `${home}/bundle-${number}`, '--json'], { env: envOf(home), encoding: 'utf8', maxBuffer: Infinity }),
    ));
    note('first export (ms)', label, await time(3, () => bundle(receipts.length)));
    note('with nothing new (ms)', label, await time(5, () => bundle(0)));
    assert.deepEqual([receipts[0].added, receipts[3].unchanged], [count, count]);
    for (const cost of ['commitMs', 'peakMemoryBytes', 'temporaryBytes', 'identityIndexBytes']) {
      note(cost, label, median(receipts.slice(0, 3).map((receipt) => receipt.cost[cost])));
    }
    fs.rmSync(home, { recursive: true });
  }
}

await runParts({ one, bundles });
