// Every view, wide and narrow, light and dark: it passes axe's checks, and fits its screen.
// With SHOTS naming a folder, each is saved there as a picture too.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import axe from 'axe-core';
import { DESKTOP, PHONE, World, choose, press, settles } from './harness.js';
import { EXPLAIN, FIX, SCENES } from './scenes.js';

async function furnish(world) {
  world.script({ ...SCENES, 'Move the payment client to v3': [world.gate('never')[0]] });
  const [api, site] = [world.folder('api'), world.folder('site')];
  const task = await world.api('POST', '/scheduled-tasks', { name: 'Review new issues', prompt: 'Label the issues that were opened since the last run.', cron: '0 9 29 2 *', timezone: 'UTC' });
  await world.api('POST', `/scheduled-tasks/${task.id}/run`);
  const pinned = await world.stored({ cwd: site, sourceType: 'editor' }, 'Release checklist');
  await world.api('PATCH', `/session/${pinned}/organization`, { isPinned: true });
  const explained = await world.stored({ cwd: api, sourceType: 'cli' }, EXPLAIN);
  const branch = async (id, name) => (await world.api('POST', `/session/${id}/branch`, { name })).sessionId;
  await branch(await branch(explained, 'Try a trigram index'), 'Trigrams, in batches');
  await branch(explained, 'Cache the results');
  await world.session({ cwd: api, sourceType: 'editor' }, 'Move the payment client to v3');
  const waiting = await world.session({ sourceType: 'web_shell' }, FIX);
  await world.api('PATCH', `/session/${waiting}/metadata`, { displayName: 'Fix rounding in cart totals' });

  const git = (...args) => world.run('git', '-C', api, '-c', 'user.name=Test', '-c', 'user.email=test@example.test', ...args);
  await git('init');
  for (const subject of ['Index product names', 'Page searches by key']) {
    await git('commit', '--allow-empty', '-m', subject, '-m', `Agent-Session: local.acpd:${explained}`);
  }
  return { explained, waiting };
}

test('every view is accessible and fits its screen', async (t) => {
  const world = await World.create(t);
  const { explained, waiting } = await furnish(world);
  for (const [size, options] of Object.entries({ desktop: DESKTOP, phone: PHONE })) {
    const page = await world.page(options);
    const look = async (name, text) => {
      await page.getByText(text).filter({ visible: true }).first().waitFor();
      await page.evaluate(axe.source);
      for (const colorScheme of ['light', 'dark']) {
        await page.emulateMedia({ colorScheme });
        if (process.env.SHOTS) await page.screenshot({ path: `${process.env.SHOTS}/${size}-${name}-${colorScheme}.png`, animations: 'disabled', caret: 'initial' });
        const { violations } = await page.evaluate(() => window.axe.run({ preload: false, runOnly: ['wcag2a', 'wcag2aa', 'wcag21a', 'wcag21aa'] }));
        assert.deepEqual(violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`), [], `${size} ${name} ${colorScheme}`);
      }
      const tooWide = await page.locator('html, .scroller, .panel, .rows, dialog').evaluateAll((all) => all.filter((it) => it.scrollWidth > it.clientWidth).length);
      assert.equal(tooWide, 0, `${size} ${name}`);
    };
    const visit = (path) => page.goto(world.url + path);

    await visit('/');
    await look('signed-out', 'Sign in to acpd');
    await page.goto(await world.link());
    await press(page, 'Filters');
    await look('list', 'Source');
    await visit('/new');
    await look('new', 'Folder');
    await visit(`/s/${waiting}`);
    await settles(() => page.locator('.request button:enabled, .diff').count(), 4);
    await look('waiting', 'asks for permission');
    await press(page, 'Session actions');
    await look('menu', 'Copy the link');
    await visit(`/s/${explained}`);
    await look('reply', 'The cause');
    for (const text of ['npm run bench', 'Reasoning']) await page.locator('summary', { hasText: text }).click();
    await look('unfolded', 'Missing script');
    await press(page, 'Branch from here');
    await look('branch', 'Branch from this turn');
    await visit(`/s/${explained}/branches`);
    await look('tree', '1 turn');
    await visit(`/s/${explained}/commits`);
    await look('commits', 'Page searches by key');
    await visit(`/s/${waiting}/commits`);
    await look('no-commits', 'No commits');
    await visit('/tasks');
    await page.getByText('1 run').click();
    await look('tasks', 'run by hand');
    await choose(page, 'Task actions', 'Edit');
    await look('task', 'Time zone');
    await visit('/s/00000000-0000-4000-8000-000000000000');
    await page.keyboard.press('?');
    await look('missing', 'There is no such session');
  }
});
