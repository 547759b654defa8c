// The conversation on the screen. It opens at its end, follows what is new, and grows upward as the reader nears its top.
import { hasCode, sleep } from '../api.js';
import { h, update } from '../dom.js';
import { icon } from '../icons.js';
import { Conversation } from './conversation.js';
import { drawEntry } from './entry.js';

/** Entries are kept in sheets, which the browser skips while they are off the screen. */
const SHEET = 40;
const SCREENS_AHEAD = 3;
const NEAR_END = 32;

export class Transcript {
  conversation = new Conversation();
  /** @type {Map<Entry, HTMLElement>} */
  #elements = new Map();
  /** @type {Set<Entry>} */
  #stale = new Set();
  #isDrawing = false;
  #isFollowing = true;
  #scrollTop = 0;
  #sheets = h('div', { class: 'sheets' });
  #top = h('p', { class: 'hint earlier', hidden: true }, icon('spinner'), 'Reading earlier events');
  /** For what follows the last entry. */
  tail = h('div', { class: 'tail' });
  #column = h('div', { class: 'column' }, this.#top, this.#sheets, this.tail);
  #scroller = h('div', { class: 'scroller', tabindex: 0, role: 'region', 'aria-label': 'Conversation' }, this.#column);
  #jump = h('button', { class: 'jump', hidden: true, onclick: () => this.follow() }, icon('down'), 'Latest');
  element = h('div', { class: 'transcript' }, this.#scroller, this.#jump);

  /** @param {import('./feed.js').Feed} feed @param {(eventId: number) => unknown} branch @param {AbortSignal} signal */
  constructor(feed, branch, signal) {
    this.feed = feed;
    this.branch = branch;
    this.signal = signal;
    const resizes = new ResizeObserver(() => {
      if (this.#isFollowing) this.follow();
      this.#scrolled();
    });
    [this.#column, this.#scroller].forEach((element) => resizes.observe(element));
    signal.addEventListener('abort', () => resizes.disconnect());
    this.#scroller.addEventListener('scroll', () => this.#scrolled(), { passive: true });
    // What the reader unfolds must not be scrolled away.
    this.#sheets.addEventListener('click', ({ target }) => {
      if (target instanceof Element && target.closest('details:not([open]) > summary')) this.#isFollowing = false;
    });
  }

  /** @param {SessionEvent[]} events */
  reset(events) {
    this.conversation = new Conversation();
    this.#elements.clear();
    this.#stale.clear();
    this.#sheets.replaceChildren();
    this.follow();
    this.append(events);
  }

  /** @param {SessionEvent[]} events */
  append(events) {
    for (const entry of this.conversation.append(events)) this.#stale.add(entry);
    this.#draw();
  }

  follow() {
    this.#isFollowing = this.#jump.hidden = true;
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#scrollTop = this.#scroller.scrollTop;
  }

  /** The end moves away as a reply grows, so only scrolling up stops the following. */
  #scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
    if (!clientHeight) return;
    const isAtEnd = scrollHeight - scrollTop - clientHeight < NEAR_END;
    this.#jump.hidden = this.#isFollowing = isAtEnd || (this.#isFollowing && scrollTop >= this.#scrollTop);
    this.#scrollTop = scrollTop;
    this.#draw();
  }

  #wantsEarlier() {
    const { scrollTop, clientHeight } = this.#scroller;
    return this.feed.hasEarlier && scrollTop < SCREENS_AHEAD * clientHeight;
  }

  /** One at a time, so that entries keep their order, and a fast stream is drawn only as often as it can be. */
  async #draw() {
    if (this.#isDrawing) return;
    this.#isDrawing = true;
    try {
      while (!this.signal.aborted && (this.#stale.size || this.#wantsEarlier())) {
        const began = performance.now();
        if (this.#stale.size) await this.#drawStale();
        const took = performance.now() - began;
        if (this.#wantsEarlier()) await this.#drawEarlier();
        else await sleep(Math.min(Math.max(30, took), 500));
      }
    } finally {
      this.#isDrawing = false;
    }
  }

  /** Gives nothing if the transcript began anew meanwhile. @param {Entry[]} entries */
  async #contents(entries) {
    const { conversation, branch } = this;
    const contents = await Promise.all(entries.map(async (entry) => ({ entry, content: await drawEntry(entry, { conversation, branch }) })));
    return conversation === this.conversation ? contents : [];
  }

  /** @param {{ entry: Entry, content: Content }} drawn */
  #fill({ entry, content }) {
    const element = this.#elements.get(entry) ?? h('div', { class: `entry ${entry.kind}-entry` });
    this.#elements.set(entry, element);
    update(element, content);
    return element;
  }

  async #drawStale() {
    const entries = [...this.#stale];
    this.#stale.clear();
    const full = [];
    for (const element of (await this.#contents(entries)).map((drawn) => this.#fill(drawn))) {
      if (element.parentNode) continue;
      const sheet = this.#sheets.lastElementChild ?? this.#sheets.appendChild(h('div'));
      if (sheet.childElementCount >= SHEET) full.push(sheet);
      (sheet.childElementCount < SHEET ? sheet : this.#sheets.appendChild(h('div'))).append(element);
    }
    this.#top.hidden = !this.feed.hasEarlier;
    seal(full);
    if (this.#isFollowing) this.follow();
  }

  async #drawEarlier() {
    const events = await this.feed.earlier().catch(async (error) => {
      if (!hasCode(error, 'offline')) throw error;
      return [];
    });
    if (!events.length && this.feed.hasEarlier) return sleep(500);
    const contents = await this.#contents(this.conversation.prepend(events));
    const fromEnd = this.#scroller.scrollHeight - this.#scroller.scrollTop;
    const sheets = [];
    for (let at = 0; at < contents.length; at += SHEET) sheets.push(h('div', {}, contents.slice(at, at + SHEET).map((drawn) => this.#fill(drawn))));
    this.#sheets.prepend(...sheets);
    this.#top.hidden = !this.feed.hasEarlier;
    seal(sheets);
    this.#scroller.scrollTop = this.#scroller.scrollHeight - fromEnd;
    this.#scrollTop = this.#scroller.scrollTop;
  }
}

/** Lets the browser skip sheets, at the heights that they have now. @param {Element[]} sheets */
function seal(sheets) {
  const heights = sheets.map((sheet) => sheet.getBoundingClientRect().height);
  sheets.forEach((sheet, at) => {
    if (sheet instanceof HTMLElement && heights[at]) Object.assign(sheet.style, { contentVisibility: 'auto', containIntrinsicHeight: `auto ${heights[at]}px` });
  });
}
