// Signs in, and shows the list beside the view that the address names.
import { daemon, hasCode, signIn } from './api.js';
import { h, update } from './dom.js';
import { icon } from './icons.js';
import { handleKey } from './keys.js';
import { sidebar } from './list/sidebar.js';
import { toast, toasts } from './overlays.js';
import { applyTheme } from './preferences.js';
import { addressed, entitle, followLink } from './router.js';
import { SessionView } from './session/view.js';
import { startView } from './start.js';
import { tasksView } from './tasks.js';

const main = h('main');
const banner = h('div', { class: 'banner', role: 'status' });
const page = new AbortController();
let view = new AbortController();
/** @type {SessionView | undefined} */
let session;

function route() {
  const { id, tab } = addressed();
  document.body.classList.toggle('at-list', location.pathname === '/');
  if (!id || id !== session?.id) {
    view.abort();
    view = new AbortController();
    const signal = AbortSignal.any([page.signal, view.signal]);
    session = id ? new SessionView(id, signal) : undefined;
    main.replaceChildren(session?.element ?? (location.pathname === '/tasks' ? tasksView(signal) : startView(signal)));
  }
  session?.show(tab);
}

/** @param {boolean} wasLinkRefused */
function showSignedOut(wasLinkRefused) {
  page.abort();
  entitle({ title: 'Sign in', waiting: 0 });
  const id = addressed().id?.slice(0, 8);
  document.body.replaceChildren(h('main', { class: 'empty signed-out' },
    h('img', { src: '/console/icon.svg', alt: '', width: 44, height: 44 }),
    h('h1', {}, wasLinkRefused ? 'That link has been used, or has expired' : 'Sign in to acpd'),
    h('p', {}, 'Run this on the machine where acpd runs. It gives a link that signs one browser in.'),
    h('code', {}, id ? `acpd open ${id}` : 'acpd open')));
  addEventListener('storage', () => location.reload());
}

async function start() {
  applyTheme();
  const code = new URLSearchParams(location.hash.slice(1)).get('code');
  history.replaceState(null, '', location.pathname);
  // A link that is pasted into an open page changes only the fragment.
  addEventListener('hashchange', () => location.reload());
  const wasLinkRefused = code ? await signIn(code).then(() => false, () => true) : false;

  const { signal } = page;
  daemon.addEventListener('signed-out', () => showSignedOut(wasLinkRefused), { signal });
  daemon.addEventListener('online', () => update(banner));
  daemon.addEventListener('offline', () => update(banner, icon('spinner'),
    h('span', {}, 'Reconnecting to acpd. Running turns go on. If it has been stopped, ', h('code', {}, 'acpd open'), ' starts it.')));
  // An action reports its failure by throwing.
  addEventListener('unhandledrejection', (event) => {
    if (!hasCode(event.reason, 'unauthorized')) toast(event.reason.message, 'error');
    if (typeof event.reason.code === 'string') event.preventDefault();
  });
  addEventListener('click', followLink);
  addEventListener('keydown', handleKey, { signal });
  addEventListener('popstate', route, { signal });
  document.body.replaceChildren(banner, sidebar(signal), main, toasts);
  route();
}

start();
