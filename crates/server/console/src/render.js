// Markdown and edits as HTML. The daemon renders and sanitizes them; nothing else is ever parsed as HTML.
import { hasCode, json, request, sleep } from './api.js';
import { h } from './dom.js';

/** In UTF-16 units, which keeps a batch within the route's limit. */
const LARGEST_BATCH = 1 << 20;

const rules = { createHTML: (/** @type {string} */ html) => html };
const policy = typeof trustedTypes === 'undefined' ? rules : trustedTypes.createPolicy('rendered', rules);

/** @type {{ items: Api['Renderable'][], size: number, html: Promise<string[]> } | undefined} */
let batch;

/** @param {Api['Renderable'][]} items @returns {Promise<string[]>} */
async function send(items) {
  for (;;) {
    try {
      return (await json(await request('/render', { method: 'POST', body: { items } }))).html;
    } catch (error) {
      if (!hasCode(error, 'offline')) return [];
      await sleep(500);
    }
  }
}

/**
 * What is asked for together goes in one request. Gives nothing for what the daemon refuses.
 * @param {Api['Renderable']} item
 */
export async function render(item) {
  const size = Object.values(item).reduce((sum, text) => sum + (text?.length ?? 0), 0);
  if (!batch || batch.size + size > LARGEST_BATCH) {
    /** @type {Api['Renderable'][]} */
    const items = [];
    const html = Promise.resolve().then(() => {
      batch = undefined;
      return send(items);
    });
    batch = { items, size: 0, html };
  }
  batch.size += size;
  const at = batch.items.push(item) - 1;
  const html = (await batch.html)[at];
  if (html === undefined) return undefined;
  const element = h('div', { class: 'rendered', dir: 'auto' });
  element.innerHTML = policy.createHTML(html);
  return element;
}
