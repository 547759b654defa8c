// Times the same work through each interface, on a small and a large input.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { promisify } from 'node:util';

import { Client } from '../sdk/typescript/dist/index.js';
import { ACPD, BURST, TOKEN, acpClient, editor, envOf, medianOf, ms, note, run, say, scan, started } from './kit.mjs';

/** Each gives `create`, `turn` (the number of chunks in the reply), and if it has them, `list` and `branch`. */
const INTERFACES = {
  async 'bare pipe'(daemon) {
    const { ask, turn } = await editor(daemon.home, BURST.split(' '));
    return { create: overAcp(daemon, ask).create, turn };
  },

  'REST and SSE': async (daemon) => ({
    create: () => daemon.create(),
    async turn(id, text) {
      const { lastEventId } = await daemon.call('POST', `/session/${id}/prompt`, say(text));
      const events = await daemon.open('GET', `/session/${id}/events`, undefined, { 'last-event-id': lastEventId });
      return scan(events, '"turn_complete"').finally(() => events.destroy());
    },
    list: () => daemon.call('GET', '/sessions'),
    branch: (id) => daemon.call('POST', `/session/${id}/branch`, {}),
  }),

  async 'ACP stdio'(daemon) {
    const { ask, turn } = await editor(daemon.home, [ACPD, 'acp', '--agent-command', BURST]);
    return { ...overAcp(daemon, ask), turn };
  },

  async 'ACP HTTP'(daemon) {
    const input = new EventEmitter(), headers = {}, followed = new Set();
    const follow = async (more) => (await daemon.open('GET', '/acp', undefined, { ...headers, ...more, accept: 'text/event-stream' }))
      .on('data', (bytes) => input.emit('data', bytes)).on('error', () => {});
    const { ask, turn } = await acpClient(input, async (message) => {
      const session = message.method === 'session/prompt' && message.params.sessionId;
      if (session && !followed.has(session)) followed.add(session), await follow({ 'acp-session-id': session });
      const response = await daemon.open('POST', '/acp', message, headers);
      if (message.method !== 'initialize') return response.resume();
      headers['acp-connection-id'] = response.headers['acp-connection-id'];
      await follow();
      input.emit('data', `${Buffer.concat(await response.toArray())}\n`);
    });
    return { ...overAcp(daemon, ask), turn };
  },

  async 'ACP WebSocket'(daemon) {
    const input = new EventEmitter();
    const socket = new WebSocket(`ws://127.0.0.1:${daemon.port}/acp`, { headers: { authorization: `Bearer ${TOKEN}` } });
    socket.onmessage = ({ data }) => input.emit('data', Buffer.from(`${data}\n`));
    await once(socket, 'open');
    const { ask, turn } = await acpClient(input, (message) => socket.send(JSON.stringify(message)));
    return { ...overAcp(daemon, ask), turn, end: () => socket.close() };
  },

  async SDK(daemon) {
    const client = new Client({ url: `http://127.0.0.1:${daemon.port}`, token: TOKEN });
    return {
      create: () => client.create({}),
      async turn(session, text) {
        let chunks = 0;
        for await (const { data } of await session.stream(text)) chunks += data.update?.sessionUpdate === 'agent_message_chunk';
        return chunks;
      },
      list: () => client.listPage(),
      branch: (session) => session.branch(),
    };
  },

  // Each `run` starts a process, and one that goes on with a session starts the agent too.
  async CLI(daemon) {
    const cli = async (...args) => (await promisify(execFile)(ACPD, args, { env: envOf(daemon.home), cwd: daemon.workspace, maxBuffer: 2 ** 30 })).stdout;
    return {
      create: async () => (await cli('run', '--detach', '0 0')).trim(),
      turn: async (id, text) => Math.floor((await cli('run', '--session', id, text)).length / text.split(' ')[1]),
      list: () => cli('sessions', 'list'),
      branch: (id) => cli('sessions', 'branch', id),
    };
  },
};

function overAcp({ workspace: cwd }, ask) {
  return {
    create: async () => (await ask('session/new', { cwd, mcpServers: [] })).sessionId,
    list: () => ask('session/list', { size: 20 }),
    branch: (sessionId) => ask('session/fork', { sessionId, cwd, mcpServers: [] }),
  };
}

const measure = (name) => async () => {
  const daemon = await started('acpd', name.replaceAll(' ', '-'), 'burst'), client = await INTERFACES[name](daemon);
  const time = async (row, runs, work) => note(`${row} (ms)`, name, await medianOf(runs, () => ms(work)));
  let session;
  await time('create', 9, async () => { session = await client.create(); });
  const reply = (chunks, bytes) => async () => assert.equal(await client.turn(session, `${chunks} ${bytes}`), chunks);
  await time('reply of 1 chunk', 51, reply(1, 10));
  await time('reply of 10,000 chunks', 5, reply(10_000, 100));
  await time('reply of 100,000 chunks', 3, reply(100_000, 100));
  await time('reply of one 10 MB chunk', 3, reply(1, 10e6));
  if (client.list) await time('page of sessions', 21, client.list);
  if (client.branch) await time('branch', 5, () => client.branch(session));
  client.end?.();
  await daemon.stop();
};

await run(Object.fromEntries(Object.keys(INTERFACES).map((name) => [name, measure(name)])));
