// One session: its heading, its tabs, and the means to steer it.
import { change, get, hasCode, poll } from '../api.js';
import { h, update } from '../dom.js';
import { compact, folderName, money, titleOf } from '../format.js';
import { groupsOf, swatch } from '../groups.js';
import { icon } from '../icons.js';
import { backLink, emptyState, errorState, iconButton, isWaiting, stateDot, stateOf } from '../parts.js';
import { entitle } from '../router.js';
import { batch, branch, showActions } from './actions.js';
import { drawCommits } from './commits.js';
import { Composer } from './composer.js';
import { drawProgress, drawQueue, drawRequest } from './dock.js';
import { RESTORED } from './entry.js';
import { Feed } from './feed.js';
import { isHeld, sendPrompt } from './live.js';
import { drawSettings } from './settings.js';
import { Transcript } from './transcript.js';
import { drawTree } from './tree.js';

/** Commits are asked for seldom, since that runs git. */
const PANELS = new Map([['branches', { draw: drawTree, every: 2000 }], ['commits', { draw: drawCommits, every: 60_000 }]]);
const TABS = [['', 'Conversation'], ['branches', 'Branches'], ['commits', 'Commits']];

export class SessionView {
  /** @type {Detail | undefined} */
  #detail;
  /** @type {Api['Group'] | undefined} */
  #group;
  #tab = '';
  #panelPoll = new AbortController();
  #redrawPanel = () => {};
  #header = h('header', { class: 'bar session-bar' });
  #panel = h('div', { class: 'panel' });
  #problem = h('div', { class: 'panel' });
  #progress = h('div');
  #queue = h('div');
  #requests = h('div');
  #notes = h('div');

  /** @param {string} id @param {AbortSignal} signal */
  constructor(id, signal) {
    this.id = id;
    this.signal = signal;
    /** @type {Feed} */
    this.feed = new Feed(id, signal, {
      onReset: (events) => this.transcript.reset(events),
      onEvents: (events) => this.#append(events),
      onDetail: (detail) => this.#describe(detail),
      onError: (error) => this.#fail(error),
    });
    /** @type {Transcript} */
    this.transcript = new Transcript(this.feed, (eventId) => this.#detail && branch(this.#detail.session, eventId), signal);
    this.composer = new Composer({
      draft: id,
      placeholder: 'Write a prompt',
      label: 'Send',
      send: (prompt) => sendPrompt(id, prompt).then(() => this.transcript.follow()),
      commands: async () => (await get(`/session/${id}/commands`)).availableCommands,
    });
    const dock = h('div', { class: 'dock' }, this.#requests, this.#progress, this.#queue, this.#notes, this.composer.element);
    this.talk = h('div', { class: 'talk' }, this.transcript.element, dock);
    this.element = h('div', { class: 'view' }, this.#header, this.talk, this.#panel, this.#problem);
    this.#problem.hidden = true;
    // This page has just started it, so its user is writing.
    if (isHeld(id) && !document.activeElement?.closest('nav')) queueMicrotask(() => this.composer.focus());
  }

  /** @param {string} tab */
  show(tab) {
    const panel = PANELS.get(tab);
    this.#tab = panel ? tab : '';
    this.#panelPoll.abort();
    this.#panelPoll = new AbortController();
    this.#panel.replaceChildren();
    const signal = AbortSignal.any([this.signal, this.#panelPoll.signal]);
    this.#redrawPanel = !panel ? () => {} : poll(async () => {
      const content = await panel.draw(this.id);
      if (!signal.aborted) update(this.#panel, content);
    }, { every: panel.every, signal, onError: (error) => update(this.#panel, errorState(`The ${tab} cannot be read`, error)) });
    this.#draw();
  }

  /** @param {SessionEvent[]} events */
  #append(events) {
    this.transcript.append(events);
    if (events.some(({ type }) => type === 'commit' || type === 'turn_complete')) this.#redrawPanel();
    if (events.some(({ data }) => ['plan', 'usage_update'].includes(data.update?.sessionUpdate))) this.#draw();
  }

  /** @param {Detail} detail */
  async #describe(detail) {
    const { session } = detail;
    this.#detail = detail;
    this.#problem.hidden = true;
    this.#draw();
    // One at a time, and drawn once, so that its buttons never change under the pointer.
    // It waits for the events before it, which may be what says what the tool will do.
    const request = session.pendingInteractions.find(({ kind, eventId }) => kind === 'permission' && this.feed.hasGiven(eventId));
    if (request?.requestId !== this.#requests.firstElementChild?.getAttribute('data-key')) {
      this.#requests.replaceChildren(...(request ? [await drawRequest(session, request, this.transcript.conversation)] : []));
    }
    update(this.#queue, await drawQueue(session));
    if ((session.groupId ?? undefined) !== this.#group?.id) {
      this.#group = (await groupsOf(session.workspaceCwd)).find(({ id }) => id === session.groupId);
      this.#draw();
    }
  }

  /** @param {Error} error */
  #fail(error) {
    this.#detail = undefined;
    this.#problem.hidden = false;
    update(this.#problem, hasCode(error, 'session_not_found') || hasCode(error, 'invalid_session_id')
      ? emptyState('search', 'There is no such session', h('p', {}, 'It may have been deleted, or be on another machine.'), h('a', { class: 'button', href: '/' }, 'All sessions'))
      : errorState('This session cannot be read', error));
    this.#draw();
  }

  #draw() {
    if (this.signal.aborted) return;
    this.talk.hidden = Boolean(this.#tab) || !this.#problem.hidden;
    this.#panel.hidden = !this.#tab || !this.#problem.hidden;
    update(this.#header, h('div', { class: 'heading' }, backLink(), this.#detail && this.#heading(this.#detail.session)), this.#detail && this.#tabs(this.#detail));
    entitle({ title: this.#detail ? titleOf(this.#detail.session) : '' });
    if (this.#detail) this.#drawControls(this.#detail);
  }

  /** @param {Session} session */
  #heading(session) {
    const { name, label } = stateOf(session);
    return [
      h('span', { class: 'phone-only' }, stateDot(session)),
      h('h1', { dir: 'auto' }, titleOf(session)),
      session.isPinned && h('span', { class: 'hint', role: 'img', 'aria-label': 'Pinned', 'data-key': 'pin' }, icon('pin')),
      h('span', { class: `chip state ${name}`, role: 'status' }, label),
      iconButton('more', 'Session actions', (event) => showActions(session, event)),
    ];
  }

  /** @param {Detail} detail */
  #tabs({ session, contextRestored }) {
    const { used, size, cost } = this.transcript.conversation.usage ?? {};
    const fact = (/** @type {string} */ title, /** @type {Content[]} */ ...content) => h('span', { title }, content);
    return h('div', { class: 'subheading' },
      h('div', { class: 'tabs' }, TABS.map(([tab, name]) => h('a', { href: `/s/${this.id}${tab && '/'}${tab}`, 'aria-current': tab === this.#tab && 'page' }, name))),
      h('p', { class: 'facts' },
        this.#group && fact('Group', swatch(this.#group.color), this.#group.name),
        fact(session.cwd, icon('folder'), folderName(session.cwd)),
        fact('Agent', icon('terminal'), session.agent),
        contextRestored && contextRestored !== 'none' && fact(RESTORED[contextRestored], icon('restore'), `context ${contextRestored}`),
        typeof used === 'number' && typeof size === 'number' && fact('Tokens in the context window', `${compact(used)} / ${compact(size)}`),
        money(cost) && fact('Cost so far, as the agent reports it', money(cost))));
  }

  /** @param {Detail} detail */
  #drawControls(detail) {
    const { session } = detail;
    const { hasActivePrompt, pendingInteractions, isArchived, storageError, turnCount, agent } = session;
    const stop = () => change('POST', `/session/${this.id}/cancel`);
    this.element.classList.toggle('busy', hasActivePrompt);
    this.composer.element.hidden = isArchived;
    this.composer.input.placeholder = hasActivePrompt ? 'Queue a prompt for after this turn' : `Write to ${agent}`;
    update(this.composer.settings, drawSettings(detail));
    update(this.composer.actions, hasActivePrompt && h('button', { class: 'stop', onclick: stop }, icon('stop'), h('span', {}, 'Stop')));
    update(this.#progress, hasActivePrompt && drawProgress(this.transcript.conversation.plan()));
    update(this.transcript.tail,
      hasActivePrompt && !isWaiting(session) && h('p', { class: 'hint' }, icon('spinner'), 'Working'),
      !turnCount && !hasActivePrompt && emptyState('terminal', 'No prompts yet', h('p', {}, `${agent} will work in ${session.cwd}.`)));
    update(this.#notes,
      storageError && h('p', { class: 'warning', role: 'alert' }, `The transcript cannot be saved, so the turn is paused: ${storageError}`),
      pendingInteractions.some(({ kind }) => kind === 'elicitation') &&
        h('p', { class: 'warning', role: 'alert' }, `${agent} has a form for you to fill in. Open this session in an editor to answer it.`),
      isArchived && h('p', { class: 'queued' }, icon('archive'), h('span', { class: 'name' }, 'This session is archived.'),
        h('button', { onclick: () => batch('unarchive', session) }, 'Unarchive')));
  }
}
