// ACP content blocks. An image is shown only if the block holds it: nothing is fetched.
import { h } from '../dom.js';
import { icon } from '../icons.js';

export const IMAGE_TYPES = ['image/png', 'image/jpeg', 'image/gif', 'image/webp'];
/** Laying out more than this would stall the page. */
const LONGEST_TEXT = 200_000;

/** @param {string} text */
export function clipped(text) {
  if (text.length <= LONGEST_TEXT) return text;
  const note = `\n\n[${(text.length - LONGEST_TEXT).toLocaleString()} characters are left out here; an export has them]\n\n`;
  return text.slice(0, LONGEST_TEXT / 2) + note + text.slice(-LONGEST_TEXT / 2);
}

/** @param {string} text */
export const preformatted = (text) => h('pre', { tabindex: 0 }, clipped(text));

/** @param {Block} block */
export function drawBlock({ type, text, data, mimeType = '', uri, name, resource }) {
  if (type === 'text') return h('p', { class: 'plain', dir: 'auto' }, clipped(text ?? ''));
  if (type === 'image' && data && IMAGE_TYPES.includes(mimeType)) {
    return h('img', { class: 'picture', src: `data:${mimeType};base64,${data}`, alt: 'Image', onclick: (event) => event.target.classList.toggle('whole') });
  }
  const label = [icon('file'), (name ?? uri ?? resource?.uri ?? `${type} ${mimeType}`).slice(0, 300)];
  return resource?.text
    ? h('details', { class: 'resource' }, h('summary', {}, label), preformatted(resource.text))
    : h('p', { class: 'resource' }, label);
}
