// A session's events, each once and in order: its end first, then what is new, and earlier pages on demand.
import { get, poll, request, sleep } from '../api.js';

const PAGE_BYTES = 128 << 10;
const LARGEST_PAGE_BYTES = 2 << 20;
/** A page that is further behind than this skips to the end, and can scroll back to the rest. */
const MOST_REPLAYED = 5000;
const STATE_UPDATES = ['current_mode_update', 'config_option_update', 'session_info_update'];

/** @typedef {Omit<Api['HistoryPage'], 'events'> & { events: SessionEvent[] }} Page */

/** @param {SessionEvent} event */
const isBetweenMessages = ({ type, data }) => type === 'turn_started' || data.update?.sessionUpdate === 'tool_call';
/** @param {SessionEvent} event */
const changesDetail = ({ type, data }) => type !== 'session_update' || STATE_UPDATES.includes(data.update?.sessionUpdate);

/** @param {Response} response @returns {AsyncGenerator<SessionEvent[]>} */
async function* batchesOf(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (let text; (text = (await reader?.read())?.value); ) {
    const lines = text.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? '';
    yield lines.filter((line) => line.startsWith('data: ')).map((line) => JSON.parse(line.slice('data: '.length)));
  }
}

export class Feed {
  hasEarlier = false;
  #first = 0;
  #last = 0;
  /** @type {string | undefined} */
  #epoch;
  /** @type {AbortController | undefined} */
  #stream;

  /**
   * @param {string} id
   * @param {AbortSignal} signal
   * @param {{ onReset: (events: SessionEvent[]) => void, onEvents: (events: SessionEvent[]) => void,
   *   onDetail: (detail: Detail) => Promise<void>, onError: (error: Error) => void }} listener
   */
  constructor(id, signal, listener) {
    this.path = `/session/${id}`;
    this.signal = signal;
    this.listener = listener;
    this.again = poll(() => this.#refresh(), { every: 2000, signal, onError: listener.onError });
  }

  /** @param {number} eventId */
  hasGiven(eventId) {
    return eventId <= this.#last;
  }

  /** The events before those given so far, or none if the feed began anew meanwhile. */
  async earlier() {
    const before = this.#first;
    const { events, hasMore, eventEpoch } = await this.#page(before);
    if (before !== this.#first || eventEpoch !== this.#epoch) return [];
    [this.#first, this.hasEarlier] = [events[0]?.id ?? 0, hasMore];
    return events;
  }

  async #refresh() {
    /** @type {Detail} */
    const detail = await get(this.path);
    const { isLive, lastEventId } = detail.session;
    // A browser allows a host six connections, so only a page that is seen may keep one.
    if (document.hidden || detail.eventEpoch !== this.#epoch) this.#disconnect();
    const isBehind = !this.#stream && !document.hidden && lastEventId > this.#last + (isLive ? MOST_REPLAYED : 0);
    if (detail.eventEpoch !== this.#epoch || isBehind) await this.#readEnd();
    if (this.signal.aborted) return;
    if (isLive && !this.#stream && !document.hidden) this.#follow();
    await this.listener.onDetail(detail);
  }

  async #readEnd() {
    const { events, hasMore, eventEpoch } = await this.#page();
    if (eventEpoch === this.#epoch && events[0]?.id <= this.#last + 1) return this.#deliver(events);
    [this.#first, this.#last] = [events[0]?.id ?? 0, events.at(-1)?.id ?? 0];
    [this.#epoch, this.hasEarlier] = [eventEpoch, hasMore];
    this.listener.onReset(events);
  }

  /**
   * Markdown is read from its start, so a page that is all one message is made longer.
   * @param {number} [before] @returns {Promise<Page>}
   */
  async #page(before, bytes = PAGE_BYTES) {
    /** @type {Page} */
    const page = await get(`${this.path}/history`, { before, bytes });
    if (!page.hasMore || bytes >= LARGEST_PAGE_BYTES || page.events.some(isBetweenMessages)) return page;
    const earlier = await this.#page(page.events[0].id, bytes * 4);
    return { ...page, events: earlier.events.concat(page.events), hasMore: earlier.hasMore };
  }

  #disconnect() {
    this.#stream?.abort();
    this.#stream = undefined;
  }

  async #follow() {
    const stream = (this.#stream = new AbortController());
    const headers = { 'last-event-id': String(this.#last), 'x-qwen-event-epoch': this.#epoch ?? '' };
    try {
      const response = await request(`${this.path}/events`, { headers, signal: AbortSignal.any([this.signal, stream.signal]) });
      for await (const events of batchesOf(response)) {
        if (events.some(({ type }) => type === 'state_resync_required')) this.#epoch = undefined;
        if (!this.#epoch || stream.signal.aborted) break;
        this.#deliver(events);
        if (events.some(changesDetail)) this.again();
      }
    } catch {
      // The next poll finds out why, and follows again from the last event that came whole.
    }
    if (this.#stream === stream) this.#disconnect();
    await sleep(250);
    this.again();
  }

  /** @param {SessionEvent[]} events */
  #deliver(events) {
    const news = events.filter(({ id }) => id > this.#last);
    this.#last = news.at(-1)?.id ?? this.#last;
    if (news.length) this.listener.onEvents(news);
  }
}
