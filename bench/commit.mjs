// Times a commit with acpd's hooks beside a bare one, and the read commands beside git's own on a long history.
// SESSIONS, EDITS, COMMITS and RUNS change the sizes. Parts: hooks, reads. It writes about 1 GB.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';

import { ACPD, envOf, folder, median, medianOf, ms, note, run as runParts, times } from './kit.mjs';

const size = (name, usual) => Number(process.env[name] ?? usual);
const [SESSIONS, EDITS, COMMITS, RUNS] = [size('SESSIONS', 100_000), size('EDITS', 100_000), size('COMMITS', 100_000), size('RUNS', 41)];
const NOTES = 'refs/notes/agent-sessions';
const root = folder('commit');
const env = { ...envOf(root), PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1' };
fs.writeFileSync(`${root}/.gitconfig`, '[user]\nname = Bench\nemail = bench@example.invalid\n[init]\ndefaultBranch = main\n[gc]\nauto = 0\n');

const run = (cwd, [program, ...args], options) => execFileSync(program, args, { cwd, env, encoding: 'utf8', maxBuffer: Infinity, stdio: 'pipe', ...options });

function repository(name, history) {
  const cwd = path.join(root, name);
  run(root, ['git', 'init', '-q', cwd]);
  run(cwd, ['git', 'fast-import', '--quiet'], { input: history });
  run(cwd, ['git', 'reset', '-q', '--hard']);
  return cwd;
}

const data = (text) => `data ${Buffer.byteLength(text)}\n${text}\n`;
const commit = (ref, index, message) => `commit ${ref}\nmark :${index + 1}\ncommitter B <b@example.invalid> ${1.6e9 + index * 600} +0000\n${data(message)}`;
const file = (name, text) => `M 100644 inline ${name}\n${data(text)}`;

/** An ACP agent that reports the edits in a file that its prompt names, and otherwise works for ever. */
const AGENT = `
const send = (frame) => new Promise((done) => process.stdout.write(JSON.stringify({ jsonrpc: '2.0', ...frame }) + '\\n', done));
for await (const line of (await import('node:readline')).createInterface(process.stdin)) {
  const { id, method, params } = JSON.parse(line), text = params?.prompt?.at(-1).text;
  if (method === 'initialize') await send({ id, result: { protocolVersion: 1 } });
  if (method === 'session/new') await send({ id, result: { sessionId: 's' } });
  if (!text?.startsWith('/')) continue;
  for (const [path, newText] of JSON.parse((await import('node:fs')).readFileSync(text))) {
    const update = { sessionUpdate: 'tool_call', toolCallId: 'c', title: 'Edit', kind: 'edit', status: 'completed', content: [{ type: 'diff', path, newText }] };
    await send({ method: 'session/update', params: { sessionId: 's', update } });
  }
  await send({ id, result: { stopReason: 'end_turn' } });
}`;

async function hooks() {
  const tree = commit('refs/heads/main', 0, 'Start') + times(2000, (index) => file(`src/${index % 50}/${index}.rs`, `fn f${index}() {}\n`)).join('');
  const cases = [
    ['No hooks', []],
    ['Trailers: a person\'s own change', ['--trailers']],
    ['Trailers: a person commits a session\'s edit', ['--trailers'], 'edit'],
    ['Trailers: the session commits', ['--trailers'], 'session'],
    ['Trailers: the same, with core.hooksPath set', ['--trailers'], 'session', 'hooksPath'],
    ['Trailers and notes: the session commits', ['--trailers', '--notes'], 'session'],
  ].map(([name, choices, ...traits], index) => ({ name, choices, traits, cwd: repository(`hooks-${index}`, tree), all: [] }));

  const added = (index) => times(20, (line) => `let change_${index} = compute(${line});\n`).join('');
  const others = times(EDITS, (index) => [`${root}/elsewhere/${index % 5000}.rs`, added(index).repeat(4)]);
  const own = cases.filter(({ traits }) => traits.length).flatMap(({ cwd }) => times(RUNS, (index) => [`${cwd}/src/0/0.rs`, added(index)]));
  fs.writeFileSync(`${root}/edits.json`, JSON.stringify([...others, ...own]));
  fs.writeFileSync(`${root}/agent.mjs`, AGENT);
  run(root, [ACPD, 'run', '--agent-command', `${process.execPath} ${root}/agent.mjs`, `${root}/edits.json`], { stdio: 'ignore' });
  const sessions = `${env.ACPD_HOME}/sessions`, id = path.basename(fs.readdirSync(sessions)[0], '.jsonl');
  run(root, [ACPD, 'run', '--detach', '--session', id, 'work']);
  // The supervisor would index the other sessions meanwhile, and the hooks do not use it.
  process.kill(JSON.parse(run(root, [ACPD, 'status', '--json'])).pid);
  for (let index = 1; index < SESSIONS; index++) {
    const sessionId = randomUUID(), header = { version: 1, sessionId, cwd: cases[2].cwd, workspace: cases[2].cwd, agent: 'demo', shared: false, epoch: sessionId, bootId: '' };
    fs.writeFileSync(`${sessions}/${sessionId}.jsonl`, `${JSON.stringify({ seq: 0, time: Date.now(), type: 'header', data: header })}\n`);
  }
  for (const { cwd, choices, traits } of cases) {
    if (traits.includes('hooksPath')) run(cwd, ['git', 'config', 'core.hooksPath', '.githooks']);
    if (choices.length) run(cwd, [ACPD, 'git', 'enable', ...choices, '--yes']);
  }
  run(root, ['sync']);

  for (let index = 0; index < RUNS; index++) {
    for (const { cwd, traits, all } of cases) {
      fs.appendFileSync(`${cwd}/src/0/0.rs`, added(index));
      run(cwd, ['git', 'add', 'src/0/0.rs']);
      const session = traits.includes('session') ? { ACPD_SESSION: id } : {};
      all.push(await ms(() => run(cwd, ['git', 'commit', '-qm', 'Change'], { env: { ...env, ...session } })));
    }
  }
  for (const { cwd, traits } of cases) assert.equal(run(cwd, ['git', 'log']).split(id).length - 1, traits.length ? RUNS : 0);
  const transcript = fs.readFileSync(`${sessions}/${id}.jsonl`);
  assert.ok(transcript.includes(run(cases[3].cwd, ['git', 'rev-parse', 'HEAD']).trim()));
  console.log(`2,000 files; ${SESSIONS} stored sessions; a live one with ${EDITS} edits in ${Math.round(transcript.length / 1e6)} MB; median of ${RUNS}\n`);
  const bare = median(cases[0].all);
  for (const { name, all } of cases) note(`${name} (ms)`, 'git commit', median(all)), note(`${name} (ms)`, 'added', median(all) - bare);
}

async function reads() {
  const ids = times(COMMITS / 20, () => randomUUID()), session = (index) => `local.acpd:${ids[Math.floor(index / 20)]}`;
  const lines = times(1000, (line) => `line ${line}\n`);
  const change = (index) => {
    const message = `Change part ${index}\n\n${'It was wrong, and this says why.\n'.repeat(6)}${index % 2 ? `\nAgent-Session: ${session(index)}\n` : ''}`;
    if (index % 101 === 0) lines[index % 1000] = `line of ${index}\n`;
    return commit('refs/heads/main', index, message) + (index % 101 ? file(`src/${index % 31}/${index % 997}`, `${index}\n`) : file('blamed', lines.join('')));
  };
  const noted = (index) => `N inline :${index + 1}\n${data(JSON.stringify({ agentSessionNotes: '0.1', sessions: [{ session: session(index) }] }))}`;
  const cwd = repository('long', times(COMMITS, change).join('') + commit(NOTES, COMMITS, 'Notes') + times(COMMITS / 10, (index) => noted(index * 10)).join(''));
  run(cwd, ['git', 'gc', '-q']);

  const log = ['log', `--notes=${NOTES}`];
  const cases = [
    ['sessions HEAD', ['sessions', 'HEAD'], [...log, '-1'], ids.at(-1)],
    ['sessions, of 1,000 commits', ['sessions', 'HEAD~1000..'], [...log, 'HEAD~1000..'], ids.at(-50)],
    ['sessions, of all', ['sessions'], log, ids[0]],
    ['sessions --json, of all', ['sessions', '--json'], log, ids[0]],
    ['commits SESSION', ['commits', ids[0]], [...log, `--grep=${ids[0]}`], 'Change part 10'],
    ['blame, of 1,000 lines', ['blame', 'blamed'], ['blame', 'blamed'], ids[5].slice(0, 8)],
  ];
  for (const [name, ours, gits, expected] of cases) {
    assert.ok(run(cwd, [ACPD, 'git', ...ours]).includes(expected), name);
    for (const [who, command] of [['acpd git', [ACPD, 'git', ...ours]], ['git log or blame', ['git', ...gits]]]) {
      note(`${name} (ms)`, who, await medianOf(5, () => ms(() => run(cwd, command, { stdio: 'ignore' }))));
    }
  }
  console.log(`${COMMITS} commits, half with a trailer and a tenth with a note; median of 5\n`);
}

await runParts({ hooks, reads });
