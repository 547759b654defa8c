// The list of sessions, with those that wait first.
import { daemon, poll, signOut } from '../api.js';
import { h, update } from '../dom.js';
import { age, count, folderName, moment, titleOf } from '../format.js';
import { swatch } from '../groups.js';
import { icon } from '../icons.js';
import { showKeys } from '../keys.js';
import { menu } from '../overlays.js';
import { emptyState, errorState, iconButton, isWaiting, stateDot, stateOf, unreadable } from '../parts.js';
import { canNotify, nextTheme, notifies, notify, theme, toggleNotifications } from '../preferences.js';
import { addressed, entitle } from '../router.js';
import { filterForm } from './filters.js';
import { Listing, liveSessions } from './listing.js';

/** Rows are redrawn only when they change, which keeps a long list quick. @param {Session} session */
function rowFacts(session) {
  const { sessionId, agent, sourceType, isBranch, color, snippet, workspaceCwd, updatedAt } = session;
  const isCurrent = sessionId === addressed().id;
  return { sessionId, agent, sourceType, isBranch, color, snippet, workspaceCwd, updatedAt, isCurrent, title: titleOf(session), age: age(updatedAt), state: stateOf(session).name };
}

/** @param {Session} session @param {ReturnType<typeof rowFacts>} row */
function drawRow(session, row) {
  return h('a', { class: `row ${row.state}`, href: `/s/${row.sessionId}`, 'data-key': row.sessionId, 'aria-current': row.isCurrent && 'page' },
    stateDot(session),
    h('span', { class: 'title', dir: 'auto' }, row.title),
    h('time', { title: moment(row.updatedAt) }, row.age),
    h('span', { class: 'about', title: row.workspaceCwd },
      row.color && swatch(row.color), row.isBranch && icon('branch'),
      h('span', {}, [folderName(row.workspaceCwd), row.agent, row.sourceType].filter(Boolean).join(' · '))),
    row.snippet && h('span', { class: 'snippet', dir: 'auto' }, row.snippet));
}

/** @param {MouseEvent} event */
function showMenu(event) {
  menu(event, [
    ['half', `Theme: ${theme()}`, nextTheme],
    canNotify && ['bell', notifies() ? 'Stop notifying me' : 'Notify me when an agent waits', toggleNotifications],
    ['keyboard', 'Keyboard shortcuts', showKeys],
    null,
    ['leave', 'Sign out', signOut],
  ]);
}

/** @param {AbortSignal} signal */
export function sidebar(signal) {
  let listing = new Listing({});
  /** The listing on the screen, which stays until the next has its answer. @type {Listing | undefined} */
  let shown;
  /** @type {Set<string> | undefined} */
  let waiting;
  /** @type {Set<string>} */
  let drawn = new Set();
  /** @type {Set<string>} */
  const touched = new Set();

  const rows = h('div');
  /** @type {HTMLElement} */
  const scroller = h('div', { class: 'rows', onscroll: () => isNearEnd() && again() }, rows);
  const isNearEnd = () => Boolean(listing.cursor) && scroller.clientHeight > 0 && scroller.scrollHeight - scroller.scrollTop < 2 * scroller.clientHeight;
  const filters = filterForm((wanted) => {
    listing = new Listing(wanted);
    again();
  });
  const again = poll(refresh, { every: 1000, signal, onError: (error) => rows.replaceChildren(errorState('The sessions cannot be listed', error)) });

  async function refresh() {
    const current = listing;
    for (const id of touched) await current.reread(id).then(() => touched.delete(id));
    const [everyLive] = await Promise.all([current.isFiltered && liveSessions(), current.refresh()]);
    announceWaiting((everyLive || current.live).filter(isWaiting));
    if (current !== listing) return;
    if (current !== shown) scroller.scrollTop = 0;
    else if (isNearEnd()) await current.extend();
    shown = current;
    draw();
  }

  /** @param {Session[]} sessions */
  function announceWaiting(sessions) {
    sessions.filter((session) => waiting && !waiting.has(session.sessionId)).forEach(notify);
    waiting = new Set(sessions.map((session) => session.sessionId));
    entitle({ waiting: waiting.size });
  }

  function draw() {
    if (!shown) return;
    const before = drawn;
    const elements = new Map([...rows.children].map((element) => [element.getAttribute('data-key'), element]));
    drawn = new Set();
    const row = (/** @type {Session} */ session) => {
      const facts = rowFacts(session);
      const signature = JSON.stringify(facts);
      drawn.add(signature);
      return (before.has(signature) && elements.get(session.sessionId)) || drawRow(session, facts);
    };
    const sections = shown.sections().filter(([, sessions]) => sessions.length);
    const content = sections.map(([name, sessions]) => [h('h2', { 'data-key': name }, name), sessions.map(row)]);
    const progress = shown.unindexed > 0 && h('p', { class: 'warning' }, `Still indexing: ${count(shown.unindexed, 'session')} to go.`);
    update(rows, unreadable(shown.unreadable), progress, content, !sections.length && !progress && nothing(shown));
  }

  /** @param {Listing} empty */
  function nothing(empty) {
    return empty.isFiltered
      ? emptyState('search', 'Nothing matches', h('button', { onclick: filters.clear }, 'Clear the filters'))
      : emptyState('terminal', 'No sessions yet', h('p', {}, 'Sessions from editors, the command line and this console all appear here.'),
        h('a', { class: 'button', href: '/new' }, 'Start one'));
  }

  addEventListener('popstate', draw, { signal });
  daemon.addEventListener('changed', () => addressed().id && touched.add(addressed().id), { signal });
  return h('nav', { 'aria-label': 'Sessions' },
    h('header', {},
      h('a', { class: 'brand', href: '/' }, h('img', { src: '/console/icon.svg', alt: '' }), 'acpd'),
      h('a', { class: 'button quiet square', href: '/tasks', 'aria-label': 'Scheduled tasks', title: 'Scheduled tasks' }, icon('clock')),
      iconButton('more', 'Settings', showMenu),
      h('a', { class: 'button', href: '/new' }, icon('plus'), 'New')),
    filters.form, scroller);
}
