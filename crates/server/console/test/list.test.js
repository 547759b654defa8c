// Signing in, the list of sessions, and scheduled tasks.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { test } from 'node:test';
import { PHONE, World, choose, counted, press, say, settles, submit, texts } from './harness.js';

const listed = (page) => texts(page, '.rows h2, .row .title');

test('a link signs one browser in, leaves no secret in the address, and a sign-out ends it', async (t) => {
  const world = await World.create(t);
  const id = await world.session({ agent: 'demo' }, 'hello');
  const [page, other, link] = [await world.page(), await world.page(), await world.link(id)];
  await page.goto(`${world.url}/s/${id}`);
  await page.getByText(`acpd open ${id.slice(0, 8)}`).waitFor();
  await page.goto(link);
  await page.getByText('You said: hello').waitFor();
  assert.deepEqual([page.url(), await page.evaluate(() => document.cookie)], [`${world.url}/s/${id}`, '']);
  const [{ httpOnly, sameSite }] = await page.context().cookies();
  assert.deepEqual([httpOnly, sameSite], [true, 'Strict']);
  await other.goto(link);
  await other.getByText('That link has been used').waitFor();

  const tab = await page.context().newPage();
  await tab.goto(`${world.url}/s/${id}`);
  await tab.getByText('You said: hello').waitFor();
  await choose(tab, 'Settings', 'Sign out');
  await Promise.all([page, tab].map((each) => each.getByText('Sign in to acpd').waitFor()));
});

test('the list is live, puts those that wait first, and filters and searches', async (t) => {
  const world = await World.create(t);
  const page = await world.open();
  await page.getByText('No sessions yet').waitFor();
  world.script({ fruit: [say('a quince is ripe')] });
  await world.session({ agent: 'demo' }, '/ask');
  await world.session({ agent: 'demo', sourceType: 'bot' }, '/wait');
  await world.stored({ cwd: world.folder('garden') }, 'fruit');
  const everything = ['Waiting for you', '/ask', 'Working', '/wait', 'Recent', 'fruit'];
  await settles(() => listed(page), everything);

  await press(page, 'Filters');
  const filter = (name) => page.getByRole('search').getByLabel(name);
  for (const [name, label, rows] of [['Folder', 'garden', everything.slice(4)], ['Agent', 'demo', everything.slice(0, 4)], ['Source', 'bot', ['Working', '/wait']]]) {
    await filter(name).selectOption({ label });
    await settles(() => listed(page), rows);
    assert.equal(await page.title(), '(1) acpd');
    await filter(name).selectOption('');
    await settles(() => listed(page), everything);
  }
  await filter('Search sessions').fill('quince');
  await settles(() => listed(page), ['Matches', 'fruit']);
  assert.match((await texts(page, '.snippet'))[0], /quince is ripe/);
  await filter('Agent').selectOption('demo');
  await press(page, 'Clear the filters');
  await settles(() => listed(page), everything);
});

test('a session is renamed, pinned, grouped, archived and deleted', async (t) => {
  const world = await World.create(t);
  const id = await world.stored({}, 'old');
  await world.stored({}, 'other');
  const page = await world.open(id);
  const act = (name) => choose(page, 'Session actions', name);
  await act('Rename');
  await page.getByLabel('Title').fill('kept');
  await submit(page, 'Rename');
  await act('Pin');
  await settles(() => listed(page), ['Pinned', 'kept', 'Recent', 'other']);

  await act('Move to a group');
  await page.getByRole('button', { name: 'Move' }).click();
  await page.getByText('A name has 1 to 64 characters').waitFor();
  await page.getByLabel('Name').fill('Release');
  await submit(page, 'Move');
  await press(page, 'Filters');
  await page.getByLabel('Folder').selectOption({ label: 'shop' });
  await page.getByLabel('Group').selectOption({ label: 'Release' });
  await settles(() => listed(page), ['Pinned', 'kept']);
  await press(page, 'Edit group');
  await page.getByLabel('Delete the group').check();
  await submit(page, 'Save');

  await act('Archive');
  await settles(() => listed(page), ['Recent', 'other']);
  await page.getByLabel('Show').selectOption('archived');
  await settles(() => listed(page), ['Pinned', 'kept']);
  await press(page, 'Unarchive');
  await page.getByText('Nothing matches').waitFor();
  await act('Delete');
  await submit(page, 'Delete');
  assert.equal((await world.api('GET', '/sessions')).sessions.length, 1);
});

test('a long list comes a page at a time, in order, and stays right as it changes', async (t) => {
  const world = await World.create(t);
  world.script({ TITLE: [say('a shared reply')] });
  const first = await world.stored({}, 'TITLE');
  const transcript = fs.readFileSync(`${world.home}/sessions/${first}.jsonl`, 'utf8');
  const ids = counted(300, () => randomUUID());
  ids.forEach((id, at) => {
    const copy = transcript.replaceAll(first, id).replaceAll('TITLE', `n${at + 1}`).replace(/"time":\d+/g, `"time":${1e12 - at}`);
    fs.writeFileSync(`${world.home}/sessions/${id}.jsonl`, copy);
  });
  const page = await world.open();
  await page.getByText('n20', { exact: true }).waitFor();
  assert.ok((await page.locator('.row').count()) < 100);
  await settles(() => page.locator('.rows').evaluate((rows) => (rows.scrollTop = rows.scrollHeight) && rows.querySelectorAll('.row').length), 301);
  await world.api('PATCH', `/session/${ids[299]}/metadata`, { displayName: 'moved' });
  await page.getByText('n299', { exact: true }).click();
  await choose(page, 'Session actions', 'Archive');
  await settles(() => texts(page, '.row .title'), ['moved', 'TITLE', ...counted(298, (n) => `n${n}`)]);

  await page.getByLabel('Search sessions').fill('shared');
  await page.getByRole('heading', { name: 'Matches' }).waitFor();
  await settles(() => page.locator('.rows').evaluate((rows) => (rows.scrollTop = rows.scrollHeight) && rows.querySelectorAll('.snippet').length), 300);
});

test('a request is answered from the keyboard, and not by stray keys', async (t) => {
  const world = await World.create(t);
  const id = await world.session({ agent: 'demo' }, '/ask');
  await world.stored({ agent: 'demo' }, 'hello');
  const page = await world.open();
  await settles(() => listed(page), ['Waiting for you', '/ask', 'Recent', 'hello']);
  for (const [key, title] of [['j', '/ask'], ['j', 'hello'], ['w', '/ask']]) {
    await page.keyboard.press(key);
    await settles(() => texts(page, 'h1'), [title]);
  }
  await page.getByRole('button', { name: 'Allow' }).click({ trial: true });
  await page.keyboard.type('p y1\n');
  assert.equal((await world.info(id)).isWaitingForPermission, true);
  for (const key of ['Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
  await page.getByText('Not allowed.').waitFor();
});

test('a session whose agent has a form waits too, and says where to answer it', async (t) => {
  const world = await World.create(t);
  world.script({ choose: [{ form: 'Which one?' }] });
  const id = await world.editorSession({ elicitation: { form: {} } });
  await world.prompt(id, 'choose');
  const page = await world.open(id);
  await settles(() => listed(page), ['Waiting for you', 'choose']);
  await page.getByText('Open this session in an editor').waitFor();
});

test('on a phone the list and a session are pages of their own', async (t) => {
  const world = await World.create(t);
  await world.session({ agent: 'demo' }, '/ask');
  const page = await world.open(undefined, PHONE);
  await page.getByRole('link', { name: '/ask' }).tap();
  await page.getByRole('button', { name: 'Allow' }).tap();
  await page.getByText('Allowed.').waitFor();
  assert.equal(await page.locator('nav').isVisible(), false);
  await page.getByRole('link', { name: 'All sessions' }).tap();
  await page.getByRole('heading', { name: 'Recent' }).waitFor();
});

test('a task is made, run, changed, paused and deleted', async (t) => {
  const world = await World.create(t);
  world.script({ report: [say('all is well')] });
  const page = await world.open();
  await page.getByRole('link', { name: 'Scheduled tasks' }).click();
  await press(page, 'New task');
  await page.getByLabel('Prompt').fill('report');
  await page.getByLabel('When').fill('not cron');
  await press(page, 'Create');
  await page.locator('dialog .problem:not(:empty)').waitFor();
  await page.getByLabel('When').fill('0 0 29 2 *');
  await submit(page, 'Create');
  await press(page, 'Run now');
  await page.getByText('1 run, the last completed').click();
  await page.locator('.runs a').click();
  await page.getByText('all is well').waitFor();
  await page.goBack();

  await choose(page, 'Task actions', 'Edit');
  await page.getByLabel('Name').fill('Report');
  await page.getByLabel('When').fill('2099-01-31T09:00');
  await submit(page, 'Save');
  await page.getByText('Once, Jan 31, 2099').waitFor();
  await choose(page, 'Task actions', 'Pause');
  await page.getByText('Paused').waitFor();
  await choose(page, 'Task actions', 'Delete');
  await submit(page, 'Delete');
  await page.getByText('No scheduled tasks').waitFor();
});
