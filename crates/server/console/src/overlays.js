// Toasts, dialogs and menus.
import { h } from './dom.js';
import { sentence } from './format.js';
import { icon } from './icons.js';

export const toasts = h('div', { class: 'toasts', role: 'status' });

/** @param {string} text @param {'' | 'error'} kind */
export function toast(text, kind = '') {
  /** @type {HTMLElement} */
  const element = h('div', { class: `toast ${kind}`, onclick: () => element.remove() }, icon(kind ? 'alert' : 'check'), sentence(text));
  toasts.append(element);
  setTimeout(() => element.remove(), kind ? 8000 : 2000);
}

/**
 * A dialog that stays open, with the error, if its action fails.
 * @param {string} title
 * @param {Content} content
 * @param {{ label: string, isDangerous?: boolean, run: (fields: Record<string, string>) => Promise<unknown> }} [action]
 */
export function dialog(title, content, action) {
  const problem = h('p', { class: 'problem', role: 'alert' });
  const submit = action && h('button', { class: action.isDangerous ? 'danger' : 'primary' }, action.label);
  const onsubmit = async (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    if (!submit || submit.disabled) return;
    submit.disabled = true;
    await action.run(fieldsOf(form)).then(() => element.close(), (error) => (problem.textContent = sentence(error.message)));
    submit.disabled = false;
  };
  const form = h('form', { onsubmit }, h('h2', {}, title), content, problem,
    h('div', { class: 'buttons' }, h('button', { type: 'button', onclick: () => element.close() }, action ? 'Cancel' : 'Close'), submit));
  /** @type {HTMLDialogElement} */
  const element = h('dialog', { 'aria-label': title, onclose: () => element.remove() }, form);
  document.body.append(element);
  element.showModal();
  form.querySelector('input')?.select();
}

/** @param {HTMLFormElement} form */
export function fieldsOf(form) {
  return Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
}

/**
 * Opens a menu under the button that was pressed. `null` draws a line.
 * @param {MouseEvent} event
 * @param {([import('./icons.js').Icon, string, () => unknown] | null | false)[]} items
 */
export function menu(event, items) {
  const button = /** @type {HTMLElement} */ (event.currentTarget);
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const buttons = [...element.querySelectorAll('button')];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) buttons.at((buttons.findIndex((item) => item === event.target) + step) % buttons.length)?.focus();
    if (step || event.key === 'Tab') event.preventDefault();
    if (event.key === 'Tab') element.hidePopover();
  };
  const ontoggle = (/** @type {ToggleEvent} */ event) => event.newState === 'closed' && element.remove();
  /** @type {HTMLElement} */
  const element = h('div', { class: 'menu', popover: true, role: 'menu', onkeydown, ontoggle }, items.map((item) => {
    if (!item) return item === null && h('hr');
    const onclick = () => {
      element.hidePopover();
      return item[2]();
    };
    return h('button', { role: 'menuitem', onclick }, icon(item[0]), item[1]);
  }));
  (button.closest('main, nav') ?? document.body).append(element);
  element.showPopover();
  const { right, bottom, top } = button.getBoundingClientRect();
  const fitsBelow = bottom + element.offsetHeight + 12 < innerHeight;
  element.style.left = `${Math.max(8, right - element.offsetWidth)}px`;
  element.style.top = `${fitsBelow ? bottom + 4 : Math.max(8, top - element.offsetHeight - 4)}px`;
  element.querySelector('button')?.focus();
}
