// Times the console on a large store and on long sessions: `npm run speed`. It checks nothing, and CI does not run it.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { test } from 'node:test';
import { World, counted, say } from './harness.js';

const RUNS = 5;
const SESSIONS = Number(process.env.SESSIONS ?? 100_000);

/** Prints the median of what `measure` gives. */
async function report(name, measure) {
  const times = [];
  for (let run = 0; run < RUNS; run++) times.push(await measure(run));
  console.log(`${name}: ${times.sort((a, b) => a - b)[RUNS >> 1].toFixed(0)} ms`);
}

/** The page's time at the first frame that has the element. */
async function shownAt(page, selector) {
  return (await page.waitForFunction((selector) => document.querySelector(selector) && performance.now(), selector, { polling: 'raf' })).jsonValue();
}

async function load(page, url, selector) {
  await page.goto(url, { waitUntil: 'commit' });
  return shownAt(page, selector);
}

/** From an action in the page to the first frame that has the element. */
function react(page, target, text, selector) {
  return page.evaluate(async ([target, text, selector]) => {
    const [element, began] = [document.querySelector(target), performance.now()];
    if (text === null) element.click();
    else Object.assign(element, { value: text }).dispatchEvent(new Event('input', { bubbles: true }));
    do await new Promise(requestAnimationFrame);
    while (!document.querySelector(selector));
    return performance.now() - began;
  }, [target, text, selector]);
}

test('a large store', async (t) => {
  const world = await World.create(t);
  world.script({ TITLE: [say('A reply about WORD.')] });
  const first = await world.stored({}, 'TITLE');
  const transcript = fs.readFileSync(`${world.home}/sessions/${first}.jsonl`, 'utf8');
  await world.acpd('stop');
  const ids = counted(SESSIONS, () => randomUUID());
  ids.forEach((id, at) => {
    const copy = transcript.replaceAll(first, id).replaceAll('TITLE', `Session ${at}`).replace('WORD', `w${at}x`);
    fs.writeFileSync(`${world.home}/sessions/${id}.jsonl`, copy.replace(/"time":\d+/g, `"time":${1.7e12 - at * 60_000}`));
  });
  await world.link();
  await world.api('GET', '/sessions/search?q=reply');
  const page = await world.open();
  await report(`load the page, ${SESSIONS} sessions`, () => load(page, world.url, '.row'));
  await report('search', (run) => react(page, '[type=search]', `w${500 + run}x`, `.row[href$="${ids[500 + run]}"]`));
});

test('long sessions', async (t) => {
  const world = await World.create(t);
  const edit = { type: 'diff', path: 'a$N.js', oldText: 'let a = 1;\n'.repeat(5), newText: 'let a = $N;\n'.repeat(5) };
  const tool = { sessionUpdate: 'tool_call', toolCallId: 't$N', title: 'Edit $N', status: 'completed', content: [edit] };
  const words = (count) => counted(count, (n) => say(n % 40 ? `word${n} ` : '**end**.\n\n'));
  const shapes = {
    'messages and edits': [{ times: 500, steps: [tool, ...words(99)] }],
    'edits only': [{ times: 50_000, steps: [tool] }],
    'one message': [{ times: 500, steps: words(100) }],
  };
  world.script(shapes);
  const page = await world.open();
  for (const shape of Object.keys(shapes)) {
    const id = await world.stored({}, shape);
    await report(`open 50,000 events, ${shape}`, async () => {
      await load(page, `${world.url}/tasks`, `.row[href$="${id}"]`);
      return react(page, `.row[href$="${id}"]`, null, '.turn-end');
    });
    const frames = await page.locator('.scroller').evaluate(async (scroller) => {
      const times = [];
      for (let last = await new Promise(requestAnimationFrame); times.length < 600; last += times.at(-1)) {
        scroller.scrollTop -= 60;
        times.push((await new Promise(requestAnimationFrame)) - last);
      }
      return times.sort((a, b) => a - b);
    });
    console.log(`  600 frames of scrolling back: median ${frames[300].toFixed(0)} ms, p99 ${frames[594].toFixed(0)} ms, worst ${frames[599].toFixed(0)} ms`);
  }
});
