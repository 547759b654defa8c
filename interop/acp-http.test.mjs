// The official TypeScript ACP SDK, against /acp as Streamable HTTP and as WebSocket.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import http2 from 'node:http2';
import { json } from 'node:stream/consumers';
import { test } from 'node:test';

import { PATIENT, World, allow, blocks, promptsIn, replyIn, requirePeer } from './harness.mjs';

const acp = requirePeer('@agentclientprotocol/sdk');
const { createHttpStream } = requirePeer('@agentclientprotocol/sdk/experimental/http-client');
const { createWebSocketStream } = requirePeer('@agentclientprotocol/sdk/experimental/ws-client');

const INITIALIZE = { protocolVersion: 1, clientCapabilities: {} };
const INVALID_PARAMS = -32602;

/** Node's WebSocket takes its headers in the second argument, and the SDK gives them in the third. */
class NodeWebSocket extends WebSocket {
  constructor(url, protocols, { headers }) {
    super(url, { protocols, headers });
  }
}

const TRANSPORTS = {
  HTTP: (url, headers) => createHttpStream(url, { headers }),
  WebSocket: (url, headers) => createWebSocketStream(url.replace('http', 'ws'), { headers, WebSocket: NodeWebSocket }),
};
const PLACES = { 'at the top level': (fields) => fields, 'in _meta': (fields) => ({ _meta: fields }) };

async function serve(t) {
  const world = await World.create(t);
  return Object.assign(await world.serve('--agent', 'demo'), { cwd: world.cwd });
}

/** An initialized client, which allows whatever it is asked. */
async function connect(t, transport, { url, token, cwd }) {
  const [updates, permissions] = [[], []];
  const connection = acp.client({ name: 'interop' })
    .onNotification('session/update', ({ params }) => void updates.push(params.update))
    .onRequest('session/request_permission', ({ params }) => {
      permissions.push(params);
      return allow(params);
    })
    .connect(TRANSPORTS[transport](`${url}/acp`, { authorization: `Bearer ${token}` }));
  t.after(() => connection.close());
  const call = (method, params) => connection.agent.request(method, params);
  await call('initialize', INITIALIZE);
  return {
    updates,
    permissions,
    call,
    open: (method, params) => call(method, { cwd, mcpServers: [], ...params }),
    turn: async (sessionId, text) => (await call('session/prompt', { sessionId, prompt: blocks(text) })).stopReason,
  };
}

for (const transport of Object.keys(TRANSPORTS)) {
  test(`${transport} runs a turn with a permission request, and a new connection loads it`, PATIENT, async (t) => {
    const server = await serve(t);
    const first = await connect(t, transport, server);
    const { sessionId } = await first.open('session/new');
    assert.equal(await first.turn(sessionId, '/ask'), 'end_turn');
    assert.deepEqual(first.permissions.map((request) => request.sessionId), [sessionId]);
    assert.equal(replyIn(first.updates), 'Allowed.');
    await first.call('session/close', { sessionId });

    const second = await connect(t, transport, server);
    await second.open('session/load', { sessionId });
    // Over HTTP the answer and the replay are on two streams, so only a later turn shows that the replay is in.
    assert.equal(await second.turn(sessionId, '/count 2'), 'end_turn');
    assert.deepEqual([promptsIn(second.updates), replyIn(second.updates)], ['/ask', 'Allowed.1 2 ']);
    assert.deepEqual(second.permissions, []);
  });

  for (const [place, put] of Object.entries(PLACES)) {
    test(`${transport} takes source fields and list filters ${place}`, PATIENT, async (t) => {
      const server = await serve(t);
      const client = await connect(t, transport, server);
      const create = async (fields) => (await client.open('session/new', put(fields))).sessionId;
      const list = async (fields) =>
        (await client.call('session/list', { cwd: server.cwd, ...put(fields) })).sessions.map((row) => row.sessionId).sort();

      const one = await create({ sourceType: 'bot', sourceId: 'one' });
      const two = await create({ sourceType: 'bot', sourceId: 'two' });
      const other = await create({ sourceType: 'editor', sourceId: 'one' });
      const { sourceType, sourceId } = await server.get(`/session/${one}/status`);
      assert.deepEqual([sourceType, sourceId], ['bot', 'one']);
      assert.deepEqual(await list({ sourceType: 'bot' }), [one, two].sort());
      assert.deepEqual(await list({ sourceType: 'bot', sourceId: 'one' }), [one]);
      assert.deepEqual(await list({ excludeSourceType: 'bot' }), [other]);
      await assert.rejects(create({ sourceType: 'Not valid' }), { code: INVALID_PARAMS });
      await assert.rejects(list({ sourceId: 'alone' }), { code: INVALID_PARAMS });
    });
  }

  test(`${transport} refuses a wrong token`, PATIENT, async (t) => {
    const server = await serve(t);
    await connect(t, transport, server);
    await assert.rejects(connect(t, transport, { ...server, token: 'wrong' }));
  });
}

test('/acp answers over cleartext HTTP/2', PATIENT, async (t) => {
  const { url, token } = await serve(t);
  const connection = http2.connect(url);
  const headers = { ':method': 'POST', ':path': '/acp', authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  const request = connection.request(headers);
  request.end(JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'initialize', params: INITIALIZE }));
  const [[response], { result }] = await Promise.all([once(request, 'response'), json(request)]);
  connection.close();
  assert.deepEqual([response[':status'], result.protocolVersion], [200, 1]);
  assert.match(response['acp-connection-id'], /^[\da-f-]{36}$/);
});
