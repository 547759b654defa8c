// What this browser remembers: the theme, and whether to notify.
import { titleOf } from './format.js';
import { addressed, navigate } from './router.js';

const THEMES = ['system', 'light', 'dark'];

export const theme = () => localStorage.getItem('theme') ?? THEMES[0];

export function applyTheme() {
  document.documentElement.dataset.theme = theme();
}

export function nextTheme() {
  localStorage.setItem('theme', THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length]);
  applyTheme();
}

export const canNotify = isSecureContext && 'Notification' in window;
export const notifies = () => canNotify && Notification.permission === 'granted' && localStorage.getItem('notify') === 'true';

export async function toggleNotifications() {
  const wanted = !notifies();
  if (wanted && (await Notification.requestPermission()) !== 'granted') throw new Error('the browser blocks notifications from this page');
  localStorage.setItem('notify', String(wanted));
}

/** @param {Session} session one that has begun to wait */
export function notify(session) {
  if (!notifies() || (document.hasFocus() && addressed().id === session.sessionId)) return;
  const notification = new Notification(`${session.agent} is waiting for you`, { body: titleOf(session), tag: session.sessionId });
  notification.onclick = () => {
    focus();
    navigate(`/s/${session.sessionId}`);
  };
}
