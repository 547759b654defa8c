// Watching and steering one session.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { World, choose, counted, press, say, send, settles, submit, texts, think } from './harness.js';
import { PICTURE } from './scenes.js';

const idOf = (page) => page.url().split('/s/')[1];
const replies = async (page) => (await texts(page, '.reply-entry')).map((text) => text.trim());

test('a session is made, answered, outlives a SIGKILL of the supervisor in its turn, and is branched', async (t) => {
  const world = await World.create(t);
  const [[whileDown, goOnWhileDown], [afterwards, goOnAfterwards]] = [world.gate('down'), world.gate('up')];
  const count = (word) => ({ times: 100, steps: [say(`${word}$N `)] });
  world.script({ work: [{ ask: { toolCallId: 't', title: 'Run the tests' } }, count('a'), whileDown, count('b'), afterwards, count('c')], more: [say('later')] });
  const words = (...letters) => [letters.flatMap((letter) => counted(100, (n) => letter + n)).join(' ')];

  const page = await world.open();
  await page.getByLabel('Agent').selectOption('scripted');
  await send(page, 'work');
  await page.getByRole('heading', { name: 'Waiting for you' }).waitFor();
  await settles(() => page.title(), '(1) work · acpd');
  const parent = idOf(page);
  assert.equal((await world.info(parent)).sourceType, 'web_shell');
  await press(page, 'Allow');
  await settles(() => replies(page), words('a'));

  await world.killSupervisor();
  await page.getByText('Reconnecting').waitFor();
  await page.getByLabel('Prompt', { exact: true }).fill('more');
  await press(page, 'Send');
  await page.getByText('cannot be reached').waitFor();
  goOnWhileDown();
  await settles(() => fs.readFileSync(`${world.home}/sessions/${parent}.jsonl`, 'utf8').includes('b100 '), true);
  await world.link();
  await settles(() => replies(page), words('a', 'b'));
  await page.getByText('Reconnecting').waitFor({ state: 'detached' });
  goOnAfterwards();
  await settles(() => replies(page), words('a', 'b', 'c'));

  // The prompt that could not be sent was kept.
  await press(page, 'Send');
  await settles(() => replies(page), [...words('a', 'b', 'c'), 'later']);
  await page.getByRole('button', { name: 'Branch from here' }).first().click();
  await page.getByLabel('Agent').selectOption('demo');
  await submit(page, 'Branch');
  await settles(() => texts(page, 'h1'), ['work(1)']);
  await settles(() => replies(page), words('a', 'b', 'c'));
  const { sourceType, parentSessionId } = await world.info(idOf(page));
  assert.deepEqual([sourceType, parentSessionId], ['web_shell', parent]);
  await send(page, '/recall');
  await page.getByText('context replayed').waitFor();
  assert.doesNotMatch(await page.locator('.reply-entry', { hasText: 'So far I have been told' }).textContent(), /later/);
  await page.getByRole('link', { name: 'Branches' }).click();
  await settles(() => texts(page, '.member .name'), ['work', 'work(1)']);
});

test('markup from an agent shows as text, and nothing is fetched', async (t) => {
  const world = await World.create(t);
  // Any of these that took effect would ask this daemon for /probe.
  const probe = `${world.url}/probe`;
  const markup = `<img src="${probe}" onerror="document.title='ran'"><script>document.title='ran'</script>`;
  const results = [{ type: 'content', content: { type: 'text', text: markup } }, { type: 'diff', path: markup, newText: markup }];
  world.script({
    [markup]: [
      think(markup),
      say(`Look: ${markup}\n\n![chart](${probe}) [run](javascript:void(0)) **bold**\n\n| a |\n|--:|\n| 1 |`),
      { sessionUpdate: 'agent_message_chunk', content: { type: 'image', mimeType: 'image/png', uri: probe } },
      { sessionUpdate: 'plan', entries: [{ content: markup, status: 'pending' }] },
      { sessionUpdate: 'tool_call', toolCallId: 't', title: markup, status: 'completed', rawInput: { markup }, content: results },
      { sessionUpdate: 'tool_call', toolCallId: 'odd', title: 7, content: 'not a list' },
      say('half a pair: \ud83d'),
      { ask: { toolCallId: 'u', title: `rm \u202etxt.a ${markup}` } },
    ],
  });
  const page = await world.open(await world.session({}, markup));
  const asked = [];
  page.on('request', (request) => asked.push(request.url()));
  await page.reload();
  await page.getByText(`Look: ${markup}`).waitFor();
  await settles(() => texts(page, '.request .what'), [`rm \\u{202e}txt.a ${markup}`]);
  for (const selector of ['.bubble', '.steps', '.tool .name', '.diff ins', '.thought-entry .rendered']) {
    assert.ok((await texts(page, selector))[0].includes(markup), selector);
  }
  await page.getByText('not a list').waitFor();
  await page.getByText('half a pair: \ufffd').waitFor();
  assert.deepEqual(await texts(page, '.reply-entry strong'), ['bold']);
  assert.deepEqual(await page.locator('.rendered a[href]').evaluateAll((links) => links.map((link) => link.href)), [probe]);
  assert.equal(await page.locator('main img, body script').count(), 0);

  const exported = async (format) => {
    await choose(page, 'Session actions', 'Export');
    await page.getByLabel('Format').selectOption(format);
    const [download] = await Promise.all([page.waitForEvent('download'), submit(page, 'Download')]);
    return fs.readFileSync(await download.path(), 'utf8');
  };
  assert.equal(JSON.parse((await exported('agent-session')).split('\n')[0])._meta['local.acpd'].contentLevel, 'redacted');
  const body = await exported('html');
  await page.route('**/exported', (route) => route.fulfill({ body, contentType: 'text/html' }));
  await page.goto(`${world.url}/exported`);
  await page.getByText(`Look: ${markup}`).waitFor();
  assert.deepEqual([await texts(page, '.diff ins'), await page.locator('img, script').count()], [[markup], 0]);
  assert.ok(!asked.includes(probe) && (await page.title()) !== 'ran');
});

test('a session of 50,000 events opens at its end, and scrolls back to its start with nothing missed or doubled', async (t) => {
  const world = await World.create(t);
  const tool = { sessionUpdate: 'tool_call', toolCallId: 't$N', title: 'tool $N' };
  const chunks = counted(98, (n) => say(`$N.${n} `));
  // Each tool ends after a message, so that pages part some from their ends.
  world.script({ long: [{ times: 500, steps: [tool, ...chunks, { sessionUpdate: 'tool_call_update', toolCallId: 't$N', status: 'completed' }] }] });
  const id = await world.stored({}, 'long');
  const page = await world.open(id);
  await page.getByRole('button', { name: 'Branch from here' }).waitFor();
  const scroller = page.getByRole('region', { name: 'Conversation' });
  await settles(() => scroller.evaluate((it) => it.scrollHeight - it.scrollTop - it.clientHeight < 2), true);
  assert.ok((await page.locator('.entry').count()) < 200);

  // What is on the screen stays where it is while earlier pages come in above it.
  const drift = await scroller.evaluate(async (it) => {
    const entries = () => it.querySelectorAll('.entry');
    const [count, watched] = [entries().length, entries()[4]];
    it.scrollTop = 200;
    const before = watched.getBoundingClientRect().top;
    while (entries().length === count) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return watched.getBoundingClientRect().top - before;
  });
  assert.ok(Math.abs(drift) < 2, `it moved by ${drift}`);

  await scroller.evaluate(async (it) => {
    for (; !it.querySelector('.bubble'); await new Promise(requestAnimationFrame)) it.scrollTop = 0;
  });
  const shown = await page.locator('.tool > summary, .reply-entry').evaluateAll((all) => all.map((it) => it.textContent.trim()));
  assert.deepEqual(shown, counted(500, (n) => [`tool ${n}`, counted(98, (word) => `${n}.${word}`).join(' ')]).flat());
  assert.equal(await page.locator('.status-check').count(), 500);
  await press(page, 'Latest');
  await page.getByRole('button', { name: 'Latest' }).waitFor({ state: 'hidden' });
  assert.equal((await world.info(id)).isLive, false);
});

test('a tool keeps its diff and its output, in the forms that real agents send them', async (t) => {
  const world = await World.create(t);
  const change = (toolCallId, more) => ({ sessionUpdate: 'tool_call_update', toolCallId, ...more });
  const print = (member, data) => change('run', { _meta: { [member]: { data } } });
  world.script({
    work: [
      { sessionUpdate: 'tool_call', toolCallId: 'edit', title: 'Edit', content: [{ type: 'diff', path: 'a', oldText: 'x\n', newText: 'y\n' }] },
      { ask: { toolCallId: 'edit' } },
      change('edit', { title: null, status: 'completed', content: [{ type: 'content', content: { type: 'text', text: '```console\nDone\n```' } }] }),
      { sessionUpdate: 'tool_call', toolCallId: 'run', title: 'Run', content: [{ type: 'terminal', terminalId: 'run' }] },
      print('terminal_output_delta', '\x1b[32mone\x1b[0m\n'),
      print('terminal_output', 'two'),
    ],
  });
  const page = await world.open(await world.session({}, 'work'));
  await settles(() => texts(page, '.request :is(.what, ins, button)'), ['Edit', 'y', 'Allow', 'Always allow', 'Reject']);
  await press(page, 'Always allow');
  await page.getByRole('img', { name: 'Not finished' }).waitFor();
  assert.deepEqual(await texts(page, '.tool :is(.name, .chip, ins, pre)'), ['Edit', 'Always allow', 'y', 'Done', 'Run', 'one\ntwo']);
});

test('prompts are queued, withdrawn and stopped, and a failure says why', async (t) => {
  const world = await World.create(t);
  const page = await world.open(await world.session({ agent: 'demo' }));
  await page.getByText('No prompts yet').waitFor();
  for (const text of ['/wait', 'unwanted', '/fail']) await send(page, text);
  await settles(() => texts(page, '.queued .name'), ['unwanted', '/fail']);
  await page.getByRole('button', { name: 'Withdraw the prompt' }).first().click();
  await settles(() => texts(page, '.queued .name'), ['/fail']);
  await page.keyboard.press('Control+.');
  await page.getByText('the demo agent failed, as asked').waitFor();
  assert.deepEqual([await texts(page, '.bubble'), await texts(page, '.turn-end .chip')], [['/wait', '/fail'], ['Stopped']]);
});

test('a stored session takes a mode, a model, a command and an image, and shows its cost', async (t) => {
  const world = await World.create(t);
  world.script({
    first: [
      { sessionUpdate: 'available_commands_update', availableCommands: [{ name: 'review', description: 'Review the changes' }] },
      { sessionUpdate: 'usage_update', used: 12_000, size: 200_000, cost: { amount: 0.42, currency: 'USD' } },
    ],
  });
  const id = await world.stored({}, 'first');
  const page = await world.open(id);
  await page.getByText('$0.42').waitFor();
  await page.getByLabel('Mode', { exact: true }).selectOption('plan');
  await page.getByText('The mode is now plan').waitFor();
  await page.getByLabel('Model').selectOption('small');
  await page.getByText('The model is now small').waitFor();
  const { state } = await world.api('GET', `/session/${id}`);
  assert.deepEqual([state.modes.currentModeId, state.configOptions[0].currentValue], ['plan', 'small']);

  await page.locator('[type=file]').setInputFiles({ name: 'a.png', mimeType: 'image/png', buffer: Buffer.from(PICTURE, 'base64') });
  await page.getByLabel('Prompt', { exact: true }).fill('/re');
  await page.getByText('Review the changes').waitFor();
  await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
  await settles(() => page.locator('.bubble img').evaluate((image) => image.naturalWidth), 240);
  assert.deepEqual(await texts(page, '.bubble'), ['first', '/review ']);

  // The page was its only client.
  await settles(async () => (await world.info(id)).hasActivePrompt, false);
  await page.goto('about:blank');
  await settles(async () => (await world.info(id)).isLive, false);
});

test('a page follows what other clients do to a stored session, and says when it is gone', async (t) => {
  const world = await World.create(t);
  const id = await world.stored({ agent: 'demo' }, '/count 2');
  const page = await world.open(id);
  await settles(() => replies(page), ['1 2']);
  await world.acpd('run', '--session', id, '/count 3');
  await settles(() => replies(page), ['1 2', '1 2 3']);
  await world.acpd('sessions', 'delete', '--yes', id);
  await page.getByText('There is no such session').waitFor();
});
