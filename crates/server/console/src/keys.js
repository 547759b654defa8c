// Keyboard shortcuts. None of them answers a permission request: a stray key must not approve anything.
import { h } from './dom.js';
import { dialog } from './overlays.js';
import { navigate } from './router.js';

/** @param {string} selector */
const all = (selector) => [...document.querySelectorAll(selector)].filter((element) => element instanceof HTMLElement);
/** @param {string} selector */
const focusOn = (selector) => () => all(selector)[0]?.focus();

/** @param {string} selector @param {number} step */
function openRow(selector, step) {
  const rows = all(selector);
  const at = rows.findIndex((row) => row.ariaCurrent);
  const row = rows[at < 0 ? 0 : (at + step + rows.length) % rows.length];
  row?.click();
  row?.focus();
}

/** @type {Record<string, [string, () => void]>} */
const KEYS = {
  j: ['Next session', () => openRow('.row', 1)],
  k: ['Previous session', () => openRow('.row', -1)],
  w: ['Next session that waits for you', () => openRow('.row.waiting', 1)],
  p: ['Go to the permission request; Tab and Enter answer it', focusOn('.request')],
  i: ['Write a prompt', focusOn('.composer textarea')],
  '/': ['Search', focusOn('[type=search]')],
  n: ['New session', () => navigate('/new')],
  t: ['Scheduled tasks', () => navigate('/tasks')],
  '?': ['These shortcuts', showKeys],
};

export function showKeys() {
  const rows = [
    ...Object.entries(KEYS).map(([key, [meaning]]) => [key, meaning]),
    ['Enter', 'Send the prompt; with Shift, a new line'],
    ['Ctrl .', 'Stop the turn'],
    ['Esc', 'Leave a field'],
  ];
  dialog('Keyboard shortcuts', h('dl', { class: 'keys' }, rows.map(([key, meaning]) => [h('dt', {}, h('kbd', {}, key)), h('dd', {}, meaning)])));
}

/** @param {KeyboardEvent} event */
export function handleKey(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  if (event.defaultPrevented || event.isComposing || target.closest('dialog, [popover]')) return;
  if (event.ctrlKey || event.metaKey || event.altKey) {
    if (event.key === '.') all('.composer .stop')[0]?.click();
  } else if (target.matches('input, textarea, select')) {
    if (event.key === 'Escape') target.blur();
  } else if (Object.hasOwn(KEYS, event.key)) {
    event.preventDefault();
    KEYS[event.key][1]();
  }
}
