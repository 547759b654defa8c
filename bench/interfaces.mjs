// Times the same work through each interface that offers it, on small and large inputs.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { promisify } from 'node:util';

import { Client } from '../sdk/typescript/dist/index.js';
import { ACPD, BURST, TOKEN, acpClient, editor, envOf, inLines, medianOf, message, ms, note, run, say, started } from './kit.mjs';

const ALLOW = { outcome: { outcome: 'selected', optionId: 'yes' } };
const TASK = { cron: '0 0 29 2 *', prompt: 'hello' };

/** `turn` gives the number of chunks in the reply. `permit` and `cancel` are whole turns, which the client lets go on or stops. */
const INTERFACES = {
  async 'bare pipe'(daemon) {
    const { create, turn, permit, cancel } = overAcp(daemon, await editor(daemon.home, BURST.split(' ')));
    return { create, turn, permit, cancel };
  },

  async 'REST and SSE'(daemon) {
    const post = (id, action, body = {}) => daemon.call('POST', `/session/${id}/${action}`, body);
    const batch = (action) => (id) => daemon.call('POST', `/sessions/${action}`, { sessionIds: [id] });
    const steer = (text, hear) => (id) => daemon.turn(id, text, (events) => message(events, (event) => (hear(id, event), event.type === 'turn_complete')));
    return {
      create: () => daemon.create(),
      turn: (id, text) => daemon.turn(id, text),
      permit: steer('ask', (id, { type, data }) => type === 'permission_request' && post(id, `permission/${data.requestId}`, ALLOW)),
      cancel: steer('wait', (id, { data }) => isThought(data) && post(id, 'cancel')),
      list: () => daemon.call('GET', '/sessions'),
      search: () => daemon.call('GET', '/sessions/search?q=lorem'),
      branch: (id) => post(id, 'branch'),
      rename: (id) => daemon.call('PATCH', `/session/${id}/metadata`, { displayName: 'Name' }),
      export: async (id) => (await daemon.open('GET', `/session/${id}/export?format=md`)).toArray(),
      close: (id) => daemon.call('DELETE', `/session/${id}`),
      resume: (id) => post(id, 'resume'),
      load: (id) => post(id, 'load'),
      archive: batch('archive'),
      delete: batch('delete'),
      addTask: () => daemon.call('POST', '/scheduled-tasks', TASK),
    };
  },

  'ACP stdio': async (daemon) => overAcp(daemon, await editor(daemon.home, [ACPD, 'acp', '--agent-command', BURST])),

  async 'ACP HTTP'(daemon) {
    const input = new EventEmitter(), headers = {}, followed = new Set();
    const follow = async (more) => {
      const stream = await daemon.open('GET', '/acp', undefined, { ...headers, ...more, accept: 'text/event-stream' });
      stream.on('data', inLines((lines) => input.emit('data', lines))).on('error', () => {});
    };
    const client = overAcp(daemon, await acpClient(input, async (sent) => {
      const session = sent.method === 'session/prompt' && sent.params.sessionId;
      if (session && !followed.has(session)) followed.add(session), await follow({ 'acp-session-id': session });
      const response = await daemon.open('POST', '/acp', sent, headers);
      if (sent.method !== 'initialize') return response.resume();
      headers['acp-connection-id'] = response.headers['acp-connection-id'];
      await follow();
      input.emit('data', Buffer.concat([...await response.toArray(), Buffer.from('\n')]));
    }));
    // A load's answer comes on another stream than its history, so it does not mark the end.
    return { ...client, load: undefined };
  },

  async 'ACP WebSocket'(daemon) {
    const input = new EventEmitter();
    const socket = new WebSocket(`ws://127.0.0.1:${daemon.port}/acp`, { headers: { authorization: `Bearer ${TOKEN}` } });
    socket.onmessage = ({ data }) => input.emit('data', Buffer.from(`${data}\n`));
    await once(socket, 'open');
    return { ...overAcp(daemon, await acpClient(input, (sent) => socket.send(JSON.stringify(sent)))), end: () => socket.close() };
  },

  async SDK(daemon) {
    const client = new Client({ url: `http://127.0.0.1:${daemon.port}`, token: TOKEN });
    const methods = ['branch', 'close', 'resume', 'load', 'archive', 'delete'].map((name) => [name, (session) => session[name]()]);
    return {
      ...Object.fromEntries(methods),
      create: () => client.create({}),
      async turn(session, text) {
        let chunks = 0;
        for await (const { data } of session.stream(text)) chunks += data.update?.sessionUpdate === 'agent_message_chunk';
        return chunks;
      },
      permit: (session) => session.prompt('ask', { onPermission: () => 'yes' }),
      async cancel(session) {
        for await (const { data } of session.stream('wait')) if (isThought(data)) await session.cancel();
      },
      list: () => client.listPage(),
      search: () => client.searchPage('lorem'),
      rename: (session) => session.rename('Name'),
      export: (session) => session.export('md'),
      addTask: () => client.tasks.create(TASK),
    };
  },

  // Each `run` starts a process, and one that goes on with a session resumes it and starts the agent too.
  async CLI(daemon) {
    const cli = async (...args) => (await promisify(execFile)(ACPD, args, { env: envOf(daemon.home), cwd: daemon.workspace, maxBuffer: 2 ** 30 })).stdout;
    const commands = ['branch', 'export', 'close', 'archive'].map((name) => [name, (id) => cli('sessions', name, id)]);
    return {
      ...Object.fromEntries(commands),
      create: async () => (await cli('run', '--detach', '0 0')).trim(),
      turn: async (id, text) => Math.floor((await cli('run', '--session', id, text)).length / text.split(' ')[1]),
      permit: (id) => cli('run', '--approve-all', '--session', id, 'ask'),
      list: () => cli('sessions', 'list'),
      search: () => cli('sessions', 'search', 'lorem'),
      rename: (id) => cli('sessions', 'rename', id, 'Name'),
      delete: (id) => cli('sessions', 'delete', '--yes', id),
      addTask: () => cli('tasks', 'add', '--cron', TASK.cron, TASK.prompt),
    };
  },
};

const isThought = (params) => params.update?.sessionUpdate === 'agent_thought_chunk';

function overAcp({ workspace: cwd }, { ask, send, turn }) {
  const steer = (text, hear) => (sessionId) => ask('session/prompt', { sessionId, ...say(text) }, (heard) => hear(heard, sessionId));
  const methods = Object.entries({ branch: 'fork', close: 'close', resume: 'resume', load: 'load', archive: 'archive', delete: 'delete' });
  return {
    ...Object.fromEntries(methods.map(([name, method]) => [name, (sessionId) => ask(`session/${method}`, { sessionId, cwd, mcpServers: [] })])),
    create: async () => (await ask('session/new', { cwd, mcpServers: [] })).sessionId,
    turn,
    permit: steer('ask', ({ id, method }) => method === 'session/request_permission' && send({ id, result: ALLOW })),
    cancel: steer('wait', ({ params }, sessionId) => isThought(params) && send({ method: 'session/cancel', params: { sessionId } })),
    list: () => ask('session/list', { size: 20 }),
    rename: (sessionId) => ask('session/set_title', { sessionId, title: 'Name' }),
  };
}

const measure = (name) => async () => {
  const daemon = await started('acpd', name.replaceAll(' ', '-'), 'burst'), client = await INTERFACES[name](daemon);
  /** `prepare` gives each run its session, and is not timed. */
  const time = async (row, runs, work, prepare = () => {}) => work && note(`${row} (ms)`, name, await medianOf(runs, async () => {
    const session = await prepare();
    return ms(() => work(session));
  }));
  const made = [];
  await time('create', 11, async () => made.push(await client.create()));
  const [small, large] = [made.pop(), made.pop()];
  const reply = (chunks, bytes) => async (session) => assert.equal(await client.turn(session, `${chunks} ${bytes}`), chunks);
  await time('reply of 1 chunk', 51, reply(1, 10), () => small);
  await time('turn with a permission', 21, client.permit, () => small);
  await time('turn that is cancelled', 21, client.cancel, () => small);
  await time('page of sessions', 21, client.list);
  await time('search', 9, client.search);
  await time('rename', 9, client.rename, () => small);
  await time('reply of 10,000 chunks', 5, reply(10_000, 100), () => large);
  await time('reply of 100,000 chunks', 3, reply(100_000, 100), () => large);
  await time('reply of one 10 MB chunk', 3, reply(1, 10e6), () => large);
  for (const [size, session] of Object.entries({ small, large })) {
    const stored = async () => (await client.close(session), session);
    await time(`export, ${size}`, 3, client.export, () => session);
    await time(`branch, ${size}`, 5, client.branch, () => session);
    await time(`resume, ${size}`, 5, client.resume, stored);
    await time(`load, ${size}`, 3, client.load, stored);
  }
  for (const ending of ['close', 'archive', 'delete']) await time(ending, 3, client[ending], () => made.pop());
  await time('add a task', 5, client.addTask);
  client.end?.();
  await daemon.stop();
};

await run(Object.fromEntries(Object.keys(INTERFACES).map((name) => [name, measure(name)])));
