// The view that starts a session.
import { SOURCE_TYPE, change, poll } from './api.js';
import { agentField, folderField } from './choices.js';
import { h } from './dom.js';
import { fieldsOf } from './overlays.js';
import { backLink, errorState } from './parts.js';
import { entitle, navigate } from './router.js';
import { Composer, saveDraft } from './session/composer.js';
import { hold, sendPrompt } from './session/live.js';

/** @param {AbortSignal} signal */
export function startView(signal) {
  entitle({ title: location.pathname === '/' ? '' : 'New session' });
  const form = h('form', { class: 'pair', onsubmit: (event) => event.preventDefault() });
  const composer = new Composer({ draft: 'new', placeholder: 'What should the agent do?', label: 'Start', mayBeEmpty: true, send: start });

  /** @param {Block[]} prompt */
  async function start(prompt) {
    const { cwd, agent } = fieldsOf(form);
    if (!agent) throw new Error('the agents are not known yet; try again');
    /** @type {Api['Attachment']} */
    const attachment = await change('POST', '/session', { cwd: cwd.trim(), agent, sessionScope: 'thread', sourceType: SOURCE_TYPE });
    const id = attachment.sessionId;
    hold(attachment);
    try {
      if (prompt.length) await sendPrompt(id, prompt);
    } catch (error) {
      saveDraft(id, prompt);
      throw error;
    } finally {
      if (!signal.aborted) navigate(`/s/${id}`);
    }
  }

  // Once it has its choices the form is the user's, and is left alone.
  const filled = new AbortController();
  poll(async () => {
    form.replaceChildren(...(await Promise.all([folderField(), agentField()])).flat());
    filled.abort();
  }, { every: 5000, signal: AbortSignal.any([signal, filled.signal]), onError: (error) => form.replaceChildren(errorState('The agents cannot be listed', error)) });
  if (location.pathname === '/new') queueMicrotask(() => composer.focus());

  return h('div', { class: 'view' },
    h('header', { class: 'bar phone-only' }, backLink()),
    h('div', { class: 'start' },
      h('h1', {}, 'New session'),
      form,
      composer.element,
      h('p', { class: 'hint' }, 'The session goes on when you close this page. To choose a mode or a model first, start it with no prompt.')));
}
