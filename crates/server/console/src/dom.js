// Making and updating elements. A string only ever becomes a text node or an attribute's value.

const HANDLERS = /** @type {const} */ (['onclick', 'onchange']);

/** @param {Content[]} content @returns {Node[]} */
function nodes(content) {
  return content.flatMap((item) => {
    if (Array.isArray(item)) return nodes(item);
    if (!item) return [];
    return item instanceof Node ? item : document.createTextNode(item);
  });
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} attributes
 * @param {Content[]} content
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...content) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') Reflect.set(element, name, value);
    else if ((value ?? false) !== false) element.setAttribute(name, value === true ? '' : String(value));
  }
  for (const node of nodes(content)) element.append(node);
  return element;
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {Content[]} content */
export function svg(tag, attributes, ...content) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...nodes(content));
  return element;
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute('data-key') : null);

/**
 * Gives `parent` this content, but keeps the nodes that it can, and so the focus, the selection and
 * what is unfolded. An element with a `data-key` is only ever reused for that key.
 * @param {Element} parent @param {Content[]} content
 */
export function update(parent, ...content) {
  const focused = document.activeElement;
  patchChildren(parent, nodes(content));
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @param {Node} parent @param {Node[]} wanted */
function patchChildren(parent, wanted) {
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  for (const old of [...parent.childNodes].filter(keyOf)) {
    if (keys.has(keyOf(old))) keyed.set(keyOf(old), old);
    else old.remove();
  }
  let next = parent.firstChild;
  for (const node of wanted) {
    const old = keyOf(node) ? keyed.get(keyOf(node)) : next && !keyOf(next) && next;
    const kept = old && old !== node && old.nodeName === node.nodeName ? patch(old, node) : node;
    if (next && kept === next) next = next.nextSibling;
    else parent.insertBefore(kept, next);
  }
  while (next?.nextSibling) next.nextSibling.remove();
  next?.remove();
}

/** @param {Node} old @param {Node} node */
function patch(old, node) {
  if (!(old instanceof Element && node instanceof Element)) {
    if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    const value = node.getAttribute(name);
    if (name === 'open' || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) Reflect.set(old, name, Reflect.get(node, name));
  const chosen = node instanceof HTMLSelectElement ? node.value : undefined;
  patchChildren(old, [...node.childNodes]);
  if (old instanceof HTMLSelectElement && chosen !== undefined && old.value !== chosen) old.value = chosen;
  return old;
}
