// A tool call: what it was given, what it gave, and how it stands.
import { h } from '../dom.js';
import { spelledOut } from '../format.js';
import { icon } from '../icons.js';
import { render } from '../render.js';
import { drawBlock, preformatted } from './blocks.js';
import { editsIn } from './conversation.js';

/** @import { Icon } from '../icons.js' */

/** @type {Map<unknown, Icon>} */
const ICONS = new Map([
  ['read', 'file'], ['edit', 'edit'], ['delete', 'trash'], ['move', 'folder'], ['search', 'search'],
  ['execute', 'terminal'], ['think', 'spark'], ['fetch', 'globe'],
]);
/** An edit of more characters than this starts folded. */
const LARGEST_OPEN_EDIT = 100_000;
// eslint-disable-next-line no-control-regex
const TERMINAL_ESCAPES = /\x1b\[[0-9;?]*[A-Za-z]/g;

/** @type {WeakMap<ToolResult, ReturnType<typeof render>>} */
const diffs = new WeakMap();

/** @param {unknown} value @returns {string} */
function textOf(value) {
  if (value === null || value === undefined) return '';
  if (typeof value !== 'object') return String(value);
  const line = (/** @type {[string, unknown]} */ [name, member]) => `${name}: ${typeof member === 'string' ? member : JSON.stringify(member)}`;
  return Array.isArray(value) ? JSON.stringify(value, null, 2) : Object.entries(value).map(line).join('\n');
}

/** Some agents fence their tools' output, and some leave a terminal's colours in it. @param {string} text */
const output = (text) => preformatted(text.replace(/^(`{3,})\w*\n([^]*)\n\1\s*$/, '$2').replace(TERMINAL_ESCAPES, ''));

/** @param {ToolResult} result */
async function drawResult(result) {
  const { type, content, path = '', oldText, newText = '' } = result;
  if (type !== 'diff') return content && (content.type === 'text' ? output(content.text ?? '') : drawBlock(content));
  if (!diffs.has(result)) diffs.set(result, render({ path, oldText, newText }));
  const diff = /** @type {HTMLElement | undefined} */ ((await diffs.get(result))?.cloneNode(true));
  diff?.querySelector('.diff > div')?.setAttribute('tabindex', '0');
  return diff ?? preformatted(`The edit of ${path} is too large to compare. Its new text:\n\n${newText}`);
}

/** @param {ToolCall} call */
export async function toolBody(call) {
  const results = (await Promise.all(call.content?.map(drawResult) ?? [])).filter(Boolean);
  const [input, raw] = [spelledOut(textOf(call.rawInput)), call.printed ?? (results.length ? '' : textOf(call.rawOutput))];
  // An edit's input says again what its diff says.
  const isFolded = editsIn(call.content).length > 0;
  return h('div', { class: 'tool-body' },
    input && !isFolded && h('div', { class: 'input' }, preformatted(input)),
    results,
    raw && output(raw),
    input && isFolded && h('details', { class: 'input' }, h('summary', {}, 'Input'), preformatted(input)));
}

/** @param {ToolCall} call */
export const toolTitle = (call) => [icon(ICONS.get(call.kind) ?? 'tool'), h('span', { class: 'name' }, spelledOut(call.title ?? 'Tool call'))];

/** @param {ToolEntry} tool @param {import('./conversation.js').Conversation} conversation */
export async function drawTool({ call, request, promptId }, { outcomes, ended }) {
  const outcome = request && outcomes.get(request.requestId);
  const answer = outcome && (request.options.find(({ optionId }) => optionId === outcome.optionId)?.name ?? 'Not answered');
  const isOver = ended.has(promptId) || !promptId;
  /** @type {[Icon, string]} */
  const [sign, status] = call.status === 'completed' ? ['check', 'Completed']
    : call.status === 'failed' ? ['close', 'Failed']
    : isOver ? ['ring', 'Not finished']
    : request && !outcome ? ['shield', 'Waiting for permission'] : ['spinner', 'Running'];
  const edited = editsIn(call.content).reduce((sum, { oldText, newText }) => sum + (oldText?.length ?? 0) + (newText?.length ?? 0), 0);
  const isOpen = edited > 0 && edited < LARGEST_OPEN_EDIT && call.status === 'completed';
  const body = await toolBody(call);
  if (!body.hasChildNodes()) body.append(h('p', { class: 'hint' }, 'The agent gave no details.'));
  // The key changes once, so that a finished edit unfolds; after that it stays as the user leaves it.
  return h('details', { class: 'tool', open: isOpen, 'data-key': String(isOpen) },
    h('summary', {}, toolTitle(call), answer && h('span', { class: 'chip' }, answer),
      h('span', { class: `status status-${sign}`, role: 'img', 'aria-label': status, title: status }, icon(sign))),
    body);
}
