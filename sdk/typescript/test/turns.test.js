import assert from 'node:assert/strict';
import { once } from 'node:events';
import test from 'node:test';

import { counted, startDaemon, textOf, until } from './daemon.js';

test('prompts that are sent together each get their own reply', async (t) => {
  const session = await (await startDaemon(t)).client.create();
  const replies = await Promise.all([session.prompt('/count 300'), session.prompt([{ type: 'text', text: '/count 2' }])]);
  assert.deepEqual(replies.map(({ text }) => text), [counted(300), counted(2)]);
  const events = await Array.fromAsync(session.stream('/count 3'));
  assert.deepEqual([textOf(events), events.at(-1).data.stopReason], [counted(3), 'end_turn']);
});

test('a failed turn throws, and a cancelled one says so', async (t) => {
  const session = await (await startDaemon(t)).client.create();
  await assert.rejects(session.prompt('/fail'), { name: 'AcpdError', message: /as asked/ });
  const events = await session.events();
  const reply = session.prompt('/wait');
  await until(events, 'turn_started');
  await session.cancel();
  assert.equal((await reply).stopReason, 'cancelled');
});

test('the handler answers permission requests', async (t) => {
  const session = await (await startDaemon(t)).client.create();
  const allowing = ({ options }) => options.find(({ kind }) => kind === 'allow_once').optionId;
  assert.equal((await session.prompt('/ask', { onPermission: allowing })).text, 'Allowed.');
  assert.equal((await session.prompt('/ask', { onPermission: () => null })).text, 'Not allowed.');
});

test('a handler that throws approves nothing, and a later client finds the request', async (t) => {
  const { client } = await startDaemon(t);
  const session = await client.create();
  await assert.rejects(session.prompt('/ask', { onPermission: () => Promise.reject(new Error('no dialog')) }), /no dialog/);

  const other = client.session(session.id);
  const events = await other.events();
  const [{ data: request }] = await until(events, 'permission_request');
  assert.equal(await other.answer(request.requestId, 'reject'), true);
  assert.equal(await session.answer(request.requestId, 'allow'), false);
  assert.equal(textOf(await until(events, 'turn_complete')), 'Not allowed.');
});

test('a question is withdrawn when another client answers it', async (t) => {
  const { client } = await startDaemon(t);
  const session = await client.create();
  let withdrawn;
  const onPermission = async ({ requestId }, signal) => {
    withdrawn = once(signal, 'abort');
    await client.session(session.id).answer(requestId, 'reject');
    await withdrawn;
    return 'allow';
  };
  assert.equal((await session.prompt('/ask', { onPermission })).text, 'Not allowed.');
  await withdrawn;
});

test('an answer that is given while the daemon is down reaches the next one', async (t) => {
  const daemon = await startDaemon(t);
  const session = await daemon.client.create();
  const onPermission = () => daemon.kill().then(() => 'allow');
  let retries = 0;
  const onRetry = () => void (++retries === 3 && daemon.start());
  assert.equal((await session.prompt('/ask', { onPermission, onRetry })).text, 'Allowed.');
});

test('an aborted prompt leaves its turn running', async (t) => {
  const session = await (await startDaemon(t)).client.create();
  const [events, stop] = [await session.events(), new AbortController()];
  const reply = session.prompt('/wait', { signal: stop.signal });
  await until(events, 'turn_started');
  stop.abort();
  await assert.rejects(reply, { name: 'AbortError' });
  assert.equal((await session.status()).hasActivePrompt, true);
});
