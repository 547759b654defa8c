// Small pieces that several views share.
import { h } from './dom.js';
import { sentence } from './format.js';
import { icon } from './icons.js';
import { toast } from './overlays.js';

/** @import { Icon } from './icons.js' */

/** @param {Icon} name @param {string} label @param {(event: MouseEvent) => unknown} onclick */
export function iconButton(name, label, onclick) {
  return h('button', { type: 'button', class: 'quiet square', 'aria-label': label, title: label, onclick }, icon(name));
}

/** @param {string} label @param {string} text */
export const copyButton = (label, text) => iconButton('copy', label, () => copy(text));

/** @param {string} text */
export async function copy(text) {
  if (!isSecureContext) throw new Error('the browser allows copying only over HTTPS or on localhost');
  await navigator.clipboard.writeText(text);
  toast('Copied');
}

/** On a phone the list is a page of its own. */
export const backLink = () => h('a', { href: '/', class: 'button quiet square back', 'aria-label': 'All sessions' }, icon('back'));

/** @param {Icon} name @param {string} heading @param {Content[]} content */
export function emptyState(name, heading, ...content) {
  return h('div', { class: 'empty' }, icon(name), h('h2', {}, heading), content);
}

/** @param {string} heading @param {Error} error */
export const errorState = (heading, error) => emptyState('alert', heading, h('p', {}, sentence(error.message)));

/** @param {Api['Unreadable'][] | undefined} files */
export function unreadable(files) {
  if (!files?.length) return undefined;
  return h('details', { class: 'warning' },
    h('summary', {}, 'Some files cannot be read'),
    files.map(({ file, error }) => h('p', {}, `${file}: ${error}`)));
}

/** @param {Session} session */
export const isWaiting = (session) => session.pendingInteractions.some(({ kind }) => kind !== 'request');

/** @param {Session} session */
export function stateOf(session) {
  if (isWaiting(session)) return { name: 'waiting', label: 'Waiting for you' };
  if (session.storageError) return { name: 'failed', label: 'Cannot save' };
  if (session.hasActivePrompt) return { name: 'working', label: 'Working' };
  if (session.isArchived) return { name: 'stored', label: 'Archived' };
  if (session.hasTurnError) return { name: 'failed', label: session.turnError?.code === 'interrupted' ? 'Interrupted' : 'Failed' };
  return session.isLive ? { name: 'idle', label: 'Idle' } : { name: 'stored', label: 'Stored' };
}

/** @param {Session} session */
export function stateDot(session) {
  const { name, label } = stateOf(session);
  return h('span', { class: `dot ${name}`, role: 'img', 'aria-label': label, title: label });
}

/** @param {string} label @param {Content[]} content */
export const field = (label, ...content) => h('label', { class: 'field' }, h('span', {}, label), content);

/** @param {Parameters<typeof h>[1]} attributes @param {string[][]} choices values and names @param {string} [chosen] */
export function select(attributes, choices, chosen) {
  return h('select', attributes, choices.map(([value, name]) => h('option', { value, selected: value === chosen }, name ?? value)));
}
