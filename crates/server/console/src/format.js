// Times, numbers and names as people read them.

const DAY = 86_400_000;
const dateAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'short' });
const timeOnly = new Intl.DateTimeFormat(undefined, { timeStyle: 'short' });
const dayOnly = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });
const monthOnly = new Intl.DateTimeFormat(undefined, { month: 'short', year: 'numeric' });

export const compact = new Intl.NumberFormat(undefined, { notation: 'compact' }).format;

/** @param {string | number} time */
export const moment = (time) => dateAndTime.format(new Date(time));

/** The day is left out if it is today. @param {string | number} time */
export function clock(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? timeOnly : dateAndTime).format(date);
}

/** @param {string | number} time */
export function age(time) {
  const date = new Date(time);
  const elapsed = Date.now() - date.getTime();
  if (elapsed < 60_000) return 'now';
  if (elapsed < 3_600_000) return `${Math.floor(elapsed / 60_000)}m`;
  if (elapsed < DAY) return `${Math.floor(elapsed / 3_600_000)}h`;
  if (elapsed < 7 * DAY) return `${Math.floor(elapsed / DAY)}d`;
  return (elapsed < 300 * DAY ? dayOnly : monthOnly).format(date);
}

/** @param {Usage['cost']} cost */
export function money(cost) {
  if (typeof cost?.amount !== 'number' || !/^[A-Z]{3}$/i.test(cost.currency)) return undefined;
  const maximumFractionDigits = cost.amount < 0.1 ? 4 : 2;
  return cost.amount.toLocaleString(undefined, { style: 'currency', currency: cost.currency, maximumFractionDigits });
}

/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? '' : 's'}`;

/** @param {string} path */
export const folderName = (path) => path.split('/').findLast(Boolean) ?? '/';

/** @param {Session} session */
export const titleOf = (session) => session.displayName ?? 'New session';

/** @param {string} message */
export const sentence = (message) => message.charAt(0).toUpperCase() + message.slice(1);

/**
 * Spells out the controls that could make a command that awaits permission read as another.
 * @param {string} text
 */
export function spelledOut(text) {
  return text.replace(/(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (control) => `\\u{${control.charCodeAt(0).toString(16)}}`);
}
