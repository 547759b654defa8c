// How each kind of entry looks.
import { h } from '../dom.js';
import { clock, compact, moment, sentence } from '../format.js';
import { icon } from '../icons.js';
import { copyButton } from '../parts.js';
import { render } from '../render.js';
import { drawBlock, preformatted } from './blocks.js';
import { drawTool } from './tool.js';

/** @typedef {{ conversation: import('./conversation.js').Conversation, branch: (eventId: number) => unknown }} Context */

/** @type {Record<string, string | undefined>} */
const STOP_REASONS = {
  end_turn: '',
  cancelled: 'Stopped',
  max_tokens: 'The reply reached its token limit',
  max_turn_requests: 'The turn reached its limit of requests',
  refusal: 'The agent refused',
};
export const RESTORED = {
  native: 'The agent restored the history from its own session.',
  replayed: 'The agent is given the history as text, with its next prompt.',
};

/** @param {string} text */
async function markdown(text) {
  const element = (await render({ markdown: text })) ?? drawBlock({ type: 'text', text });
  for (const wide of element.querySelectorAll('pre, table')) wide.setAttribute('tabindex', '0');
  for (const code of element.querySelectorAll('pre')) {
    const frame = h('div', { class: 'code' }, copyButton('Copy the code', code.textContent));
    code.replaceWith(frame);
    frame.prepend(code);
  }
  return element;
}

/** @param {Step[]} steps */
export function drawSteps(steps) {
  return h('ol', { class: 'steps' }, steps.map((step) => {
    const [sign, label] = step?.status === 'completed' ? /** @type {const} */ (['done', 'Done'])
      : step?.status === 'in_progress' ? /** @type {const} */ (['play', 'In progress']) : /** @type {const} */ (['ring', 'To do']);
    return h('li', { class: `step-${sign}` }, h('span', { role: 'img', 'aria-label': label }, icon(sign)), h('span', { dir: 'auto' }, step?.content));
  }));
}

/** @param {Step[]} steps */
export const progress = (steps) => `${steps.filter((step) => step?.status === 'completed').length} of ${steps.length}`;

/** @param {string} heading @param {string} message */
const failure = (heading, message) => h('div', { class: 'failure' }, icon('alert'), h('div', {}, h('b', {}, heading), h('p', { class: 'plain' }, sentence(message))));

/** @param {SessionEvent} event @param {Context} context */
function drawEnd({ id, type, data, promptId, _meta }, { conversation, branch }) {
  const time = _meta?.serverTimestamp ?? 0;
  const tokens = data.result?.usage?.totalTokens;
  const hasRun = !conversation.withdrawn.has(promptId);
  const heading = !hasRun ? 'A waiting prompt was not run' : data.code === 'interrupted' ? 'The turn was interrupted' : 'The turn failed';
  const reason = type === 'turn_complete' && (STOP_REASONS[data.stopReason] ?? data.stopReason);
  return [
    type === 'turn_error' && failure(heading, data.message),
    hasRun && h('div', { class: 'turn-end' },
      reason && h('span', { class: 'chip' }, reason),
      h('time', { title: moment(time) }, clock(time)),
      tokens > 0 && h('span', {}, `${compact(tokens)} tokens`),
      h('button', { class: 'quiet', onclick: () => branch(id) }, icon('branch'), 'Branch from here')),
  ];
}

/** @param {SessionEvent} event */
function drawNotice({ type, data }) {
  const notice = (/** @type {import('../icons.js').Icon} */ name, /** @type {Content[]} */ ...content) =>
    h('p', { class: 'notice' }, icon(name), h('span', {}, content));
  switch (type) {
    case 'agent_session':
      return notice('restore', RESTORED[/** @type {keyof RESTORED} */ (data.contextRestored)]);
    case 'parent_session':
      return notice('branch', 'This session starts here, from ', h('a', { href: `/s/${encodeURIComponent(data.parentSessionId)}` }, 'its parent'), '.');
    case 'commit':
      return notice('commit', 'Committed ', h('code', {}, data.sha.slice(0, 8)), ` ${data.subject ?? ''}`);
    case 'model_switched':
      return notice('tool', `The model is now ${data.modelId}.`);
    case 'setting_changed':
      return notice('tool', `The ${data.setting.configId ?? 'mode'} is now ${data.setting.modeId ?? data.setting.value}.`);
    case 'agent_failed':
      return failure('The agent failed', data.message);
    default:
      return failure('A setting was refused', data.message ?? data.error);
  }
}

/** @param {Entry} entry @param {Context} context @returns {Promise<Content>} */
async function draw(entry, context) {
  switch (entry.kind) {
    case 'prompt':
      return h('div', { class: 'bubble' }, entry.blocks.map(drawBlock));
    case 'media':
      return entry.blocks.map(drawBlock);
    case 'reply':
      return markdown(entry.text);
    case 'thought': {
      const preview = entry.text.trim().slice(0, 200).split('\n')[0].replaceAll('**', '');
      return h('details', {}, h('summary', {}, icon('spark'), h('b', {}, 'Reasoning'), h('span', { class: 'name' }, preview)), await markdown(entry.text));
    }
    case 'tool':
      return drawTool(entry, context.conversation);
    case 'plan':
      return [h('p', { class: 'heading' }, icon('plan'), h('b', {}, 'Plan'), progress(entry.steps)), drawSteps(entry.steps)];
    case 'end':
      return drawEnd(entry.event, context);
    case 'notice':
      return drawNotice(entry.event);
  }
}

/** An agent may send any shape. What does not fit ACP's is shown as it came. @param {Entry} entry @param {Context} context */
export const drawEntry = (entry, context) => draw(entry, context).catch(() => preformatted(JSON.stringify(entry, null, 2)));
