import assert from 'node:assert/strict';
import test from 'node:test';

import { Client } from '../dist/index.js';
import { counted, serve, startDaemon, textOf, until } from './daemon.js';

test('the iterator gives each event once across SIGKILLs of the daemon', async (t) => {
  const daemon = await startDaemon(t);
  const session = await daemon.client.create();
  let retries = 0;
  const events = await session.events({ onRetry: () => retries++ });
  const start = events.cursor;
  await session.send('/count 200 2');
  // The second turn cannot end before the last kill, since it waits for our answer.
  await session.send('/ask');

  const seen = [];
  for await (const event of events) {
    seen.push(event);
    if (seen.length === 20 || event.type === 'permission_request') await daemon.kill().then(daemon.start);
    if (event.type === 'permission_request') await session.answer(event.data.requestId, 'allow');
    if (textOf([event]) === 'Allowed.') break;
  }
  assert.equal(textOf(seen), `${counted(200)}Allowed.`);
  assert.deepEqual(seen.map(({ id }) => id), seen.map((_, at) => start.lastEventId + 1 + at));
  assert.ok(retries > 0);
});

test('a stored cursor goes on in another client, and the loop ends with the session', async (t) => {
  const daemon = await startDaemon(t);
  const session = await daemon.client.create();
  const events = await session.events();
  await session.prompt('/count 2');
  await until(events, 'turn_complete');
  const after = JSON.parse(JSON.stringify(events.cursor));
  // An old close does not end the loop.
  await session.close();
  await session.resume();
  await session.prompt('/count 3');

  const seen = [];
  for await (const event of await new Client(daemon).session(session.id).events({ after })) {
    seen.push(event);
    if (event.type === 'turn_complete') await session.close();
  }
  assert.deepEqual([textOf(seen), seen.at(-1).type], [counted(3), 'session_closed']);
});

test('a cursor from another epoch is told so, and gets the whole history', async (t) => {
  const session = await (await startDaemon(t)).client.create();
  await session.prompt('/count 2');
  const { lastEventId } = await session.status();
  const seen = await until(await session.events({ after: { lastEventId, eventEpoch: 'another' } }), 'turn_complete');
  assert.deepEqual([seen[0].type, textOf(seen)], ['state_resync_required', counted(2)]);
});

test('a silent link, a cut event and a proxy error are all retried from the cursor', async (t) => {
  const frame = (id, type) => `data: ${JSON.stringify({ id, type, data: {} })}\n\n`;
  const stream = (response) => response.writeHead(200, { 'content-type': 'text/event-stream' });
  const script = [
    (response) => stream(response).write(frame(1, 'turn_started')),
    (response) => stream(response).end(frame(2, 'turn_complete').slice(0, 15)),
    (response) => response.writeHead(502).end('Bad Gateway'),
    (response) => stream(response).end(frame(2, 'turn_complete')),
  ];
  const cursors = [];
  const url = await serve(t, (request, response) => {
    cursors.push(request.headers['last-event-id']);
    script.shift()(response);
  });
  const events = await new Client({ url, token: 'any' }).session('a').events({ after: { lastEventId: 0 }, silenceMs: 2000 });
  assert.deepEqual((await until(events, 'turn_complete')).map(({ id }) => id), [1, 2]);
  assert.deepEqual(cursors, ['0', '1', '1', '1']);
});

test('what waiting cannot cure is thrown', async (t) => {
  const { client } = await startDaemon(t);
  const events = await client.session(crypto.randomUUID()).events({ after: { lastEventId: 0 } });
  await assert.rejects(Array.fromAsync(events), { code: 'session_not_found' });
});
