import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';

import { Client } from '../dist/index.js';
import { serve, startDaemon, until } from './daemon.js';

const ids = async (sessions) => (await Array.fromAsync(sessions)).map(({ sessionId }) => sessionId).sort();

test('lists go through every page, and filter by source and folder', async (t) => {
  const { client, root } = await startDaemon(t);
  const cwd = path.join(root, 'a b#?%é');
  fs.mkdirSync(cwd);
  const bots = await Promise.all(['a&b=c', 'x', 'y'].map((sourceId) => client.create({ sourceType: 'bot', sourceId })));
  const plain = await client.create({ cwd });
  assert.equal(bots[0].info.sourcePersisted, true);

  assert.deepEqual(await ids(client.list({ sourceType: 'bot', size: 1 })), bots.map(({ id }) => id).sort());
  assert.deepEqual(await ids(client.list({ sourceType: 'bot', sourceId: 'a&b=c' })), [bots[0].id]);
  assert.deepEqual(await ids(client.list({ excludeSourceType: 'bot' })), [plain.id]);
  assert.deepEqual(await ids(client.list({ cwd })), [plain.id]);
});

test('a search goes through every page, with filters and snippets', async (t) => {
  const { client, root } = await startDaemon(t);
  const cwd = path.join(root, 'other');
  fs.mkdirSync(cwd);
  const [bot, elsewhere, plain] = await Promise.all([{ sourceType: 'bot' }, { cwd }, {}].map((fields) => client.create(fields)));
  await Promise.all([bot.prompt('apple & café'), elsewhere.prompt('apple pie'), plain.prompt('banana')]);

  assert.deepEqual(await ids(client.search('apple', { size: 1 })), [bot.id, elsewhere.id].sort());
  assert.deepEqual(await ids(client.search('café & apple')), [bot.id]);
  assert.deepEqual(await ids(client.search('apple', { cwd })), [elsewhere.id]);
  assert.deepEqual(await ids(client.search('apple', { sourceType: 'bot' })), [bot.id]);
  assert.match(JSON.stringify((await client.searchPage('banana')).sessions[0].snippet), /banana/);
});

test('a search waits for the index', async (t) => {
  const pages = [{ sessions: [], unindexed: 2 }, { sessions: [{ sessionId: 'a' }] }];
  const url = await serve(t, (_, response) => response.end(JSON.stringify(pages.shift())));
  assert.deepEqual(await ids(new Client({ url, token: 'any' }).search('apple')), ['a']);
});

test('a branch knows the history up to its point', async (t) => {
  const { client } = await startDaemon(t);
  const session = await client.create();
  const { branchPoint } = await session.prompt('apple');
  await session.prompt('banana');

  const head = await session.branch();
  assert.match((await head.prompt('/recall')).text, /apple.*banana/s);
  const early = await session.branch({ atRecordId: branchPoint.checkpointUuid });
  await early.resume();
  const { text } = await early.prompt('/recall');
  assert.match(text, /apple/);
  assert.doesNotMatch(text, /banana/);
});

test('a session is renamed, exported, closed, loaded, archived and deleted', async (t) => {
  const { client } = await startDaemon(t);
  const session = await client.create();
  await session.prompt('apple');
  assert.equal(await session.rename('Fruit'), 'Fruit');
  await session.close();
  await assert.rejects(session.status(), { name: 'AcpdError', code: 'session_not_found', status: 404 });
  for (const format of ['md', 'html', 'json', 'jsonl']) assert.match(await session.export(format), /You said: apple/);

  const again = client.session(session.id);
  assert.match(JSON.stringify((await again.load()).compactedReplay), /apple/);
  assert.equal((await again.status()).displayName, 'Fruit');
  await again.archive();
  assert.deepEqual(await ids(client.list()), []);
  await again.unarchive();
  assert.deepEqual(await ids(client.list()), [session.id]);
  await again.delete();
  await assert.rejects(again.delete(), { code: 'session_not_found' });
});

test('an Agent Session Record has the content level that was asked for', async (t) => {
  const session = await (await startDaemon(t)).client.create();
  const secret = `ghp_${'a1B2'.repeat(9)}`;
  await session.prompt(`apple ${secret}`);
  for (const [contentLevel, expected] of [[undefined, [true, false]], ['full', [true, true]], ['metadata', [false, false]]]) {
    const text = await session.export('agent-session', { contentLevel });
    assert.ok(text.trim().split('\n').map((line) => JSON.parse(line)).length > 1);
    assert.deepEqual([text.includes('apple'), text.includes(secret)], expected, contentLevel);
  }
  await assert.rejects(session.export('md', { contentLevel: 'redacted' }), { code: 'invalid_export_format' });
});

test('a task is made, run, paused and deleted', async (t) => {
  const { client } = await startDaemon(t);
  await assert.rejects(client.tasks.create({ prompt: 'hello', cron: 'often' }), { code: 'invalid_cron', status: 400 });
  const { id, sessionId } = await client.tasks.create({ prompt: '/count 2', cron: '0 0 29 2 *' });
  const { runs } = await client.tasks.run(id);
  assert.equal(runs[0].sessionId, sessionId);
  await until(await client.session(sessionId).events({ after: { lastEventId: 0 } }), 'turn_complete');
  assert.deepEqual(await ids(client.list({ sourceType: 'scheduled_task', sourceId: id })), [sessionId]);

  await client.tasks.update(id, { enabled: false });
  assert.equal((await client.tasks.list())[0].enabled, false);
  await client.tasks.delete(id);
  assert.deepEqual(await client.tasks.list(), []);
});

test('no source field or filter goes to a daemon that would ignore it', async (t) => {
  const asked = [];
  const url = await serve(t, (request, response) => {
    asked.push(`${request.method} ${request.url}`);
    response.end(JSON.stringify({ features: ['session_list'], sessions: [] }));
  });
  const client = new Client({ url, token: 'any' });
  const calls = [
    () => client.create({ sourceType: 'bot' }),
    () => client.session('a').branch({ sourceType: 'bot' }),
    () => client.list({ sourceType: 'bot' }).next(),
    () => client.listPage({ cwd: '/a', sourceId: '' }),
    () => client.listPage({ excludeSourceType: 'bot' }),
  ];
  for (const call of calls) await assert.rejects(call, { code: 'capability_missing', message: /session_source_metadata/ });
  assert.deepEqual(asked.splice(0), Array(calls.length).fill('GET /capabilities'));
  await client.listPage();
  assert.deepEqual(asked, ['GET /sessions']);
});

test('every failure has a code', async (t) => {
  const daemon = await startDaemon(t);
  await assert.rejects(new Client({ url: daemon.url, token: 'wrong' }).create(), { code: 'unauthorized', status: 401 });
  const url = await serve(t, (_, response) => response.end('<html>A login page</html>'));
  await assert.rejects(new Client({ url, token: 'any' }).capabilities(), { code: 'unexpected_response' });
  await daemon.kill();
  await assert.rejects(daemon.client.capabilities(), { code: 'connection_failed' });
});
