// What stands between the conversation and the prompt: open requests, the plan's progress, and waiting prompts.
import { change, get, hasCode } from '../api.js';
import { h } from '../dom.js';
import { spelledOut } from '../format.js';
import { icon } from '../icons.js';
import { iconButton } from '../parts.js';
import { preformatted } from './blocks.js';
import { merged } from './conversation.js';
import { drawSteps, progress } from './entry.js';
import { toolBody, toolTitle } from './tool.js';

/** A click this soon was meant for whatever stood there before. */
const TOO_SOON = 400;
/** Agents order their options as they like. Here the same key always means the same. */
const KINDS = ['allow_once', 'allow_always', 'reject_once', 'reject_always'];

/**
 * @param {Session} session
 * @param {Api['Interaction']} interaction
 * @param {import('./conversation.js').Conversation} conversation
 */
export async function drawRequest({ sessionId, agent }, { requestId, request }, conversation) {
  const { toolCall, options } = /** @type {{ toolCall?: ToolCall, options?: PermissionOption[] }} */ (request ?? {});
  const call = merged(conversation.tool(toolCall?.toolCallId)?.call ?? {}, toolCall ?? {});
  const describe = async () => [h('p', { class: 'what' }, toolTitle(call)), await toolBody(call)];
  const description = await describe().catch(() => preformatted(JSON.stringify(request, null, 2)));
  const answer = async (/** @type {object} */ outcome) => {
    choices.disabled = true;
    await change('POST', `/session/${sessionId}/permission/${encodeURIComponent(requestId)}`, { outcome }).catch((error) => {
      choices.disabled = false;
      throw hasCode(error, 'permission_already_resolved') ? Object.assign(error, { message: 'that request has been answered already' }) : error;
    });
  };
  const offered = Array.isArray(options) ? options.filter(Boolean).sort((a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind)) : [];
  /** @type {HTMLFieldSetElement} */
  const choices = h('fieldset', { class: 'buttons', disabled: true },
    offered.map(({ optionId, name, kind }) =>
      h('button', { class: kind === 'allow_once' ? 'primary' : '', onclick: () => answer({ outcome: 'selected', optionId }) }, spelledOut(String(name)))),
    !offered.length && h('button', { onclick: () => answer({ outcome: 'cancelled' }) }, 'Dismiss'));
  setTimeout(() => (choices.disabled = false), TOO_SOON);
  return h('section', { class: 'request', tabindex: -1, 'aria-label': 'Permission request', 'data-key': requestId },
    h('h2', {}, icon('shield'), h('span', { role: 'alert' }, `${agent} asks for permission`)),
    h('div', { class: 'description' }, description),
    choices);
}

/** @param {Step[]} steps */
export function drawProgress(steps) {
  const current = steps.find((step) => step?.status === 'in_progress') ?? steps.find((step) => step?.status !== 'completed');
  return current && h('details', { class: 'progress' },
    h('summary', {}, icon('plan'), h('b', {}, progress(steps)), h('span', { class: 'name' }, current.content)), drawSteps(steps));
}

/** @param {Session} session */
export async function drawQueue({ sessionId, hasActivePrompt }) {
  const path = `/session/${sessionId}/pending-prompts`;
  /** @type {Api['PendingPrompts'] | undefined} */
  const pending = hasActivePrompt ? await get(path).catch(() => undefined) : undefined;
  return pending?.pendingPrompts.filter(({ state }) => state === 'queued').map(({ promptId, text }) =>
    h('p', { class: 'queued', 'data-key': promptId }, icon('clock'), h('b', {}, 'Queued'), h('span', { class: 'name', dir: 'auto' }, text),
      iconButton('close', 'Withdraw the prompt', () => change('DELETE', `${path}/${promptId}`))));
}
