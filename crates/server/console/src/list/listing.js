// The sessions that match one set of filters: every live one, and as many pages of the rest as were asked for.
import { get, workspacePath } from '../api.js';
import { isWaiting } from '../parts.js';

const PAGE = 60;

/** @typedef {{ text?: string, workspace?: string, agent?: string, sourceType?: string, group?: string, archiveState?: string }} Filters */

/** The server's order. @param {Session} a @param {Session} b */
function compare(a, b) {
  const position = (/** @type {Session} */ session) => `${Number(session.isPinned ?? false)}${session.updatedAt}${session.sessionId}`;
  return Number(position(a) < position(b)) - Number(position(a) > position(b));
}

/** @param {string} path @param {Parameters<typeof get>[1]} query @returns {Promise<Session[]>} */
export async function liveSessions(path = '/sessions', query = {}) {
  /** @type {Api['SessionList']} */
  const { sessions, nextCursor } = await get(path, { ...query, live: true, size: 1000 });
  return nextCursor ? [...sessions, ...(await liveSessions(path, { ...query, cursor: nextCursor }))] : sessions;
}

export class Listing {
  /** @type {Map<string, Session>} */
  #rows = new Map();
  /** @type {Session[]} */
  live = [];
  /** @type {string | null | undefined} */
  cursor;
  /** @type {Api['Unreadable'][] | undefined} */
  unreadable;
  /** How many sessions a search has yet to read. */
  unindexed = 0;
  #hasLaterPages = false;

  /** @param {Filters} filters */
  constructor(filters) {
    const { text, workspace, agent, sourceType, group, archiveState } = filters;
    this.filters = filters;
    this.isFiltered = Object.values(filters).some(Boolean);
    this.path = `${workspace ? workspacePath(workspace) : ''}/sessions`;
    // The view that has pins and groups cannot be combined with a source.
    this.query = { agent, sourceType, group, archiveState, view: !sourceType && !text && 'organized' };
  }

  async refresh() {
    const [page, live] = await Promise.all([this.#page(), liveSessions(this.path, this.query)]);
    const last = page.sessions.at(-1);
    // After more changes than a page holds, there would be a gap between it and the later pages.
    const lastBefore = last && this.#rows.get(last.sessionId);
    this.#hasLaterPages &&= Boolean(page.nextCursor && last && lastBefore && compare(lastBefore, last) === 0);
    // Pages that were read before a search had every session may lack some.
    this.#hasLaterPages &&= !this.unindexed;
    for (const [id, row] of this.#rows) {
      if (!this.#hasLaterPages || (last && compare(row, last) <= 0)) this.#rows.delete(id);
      else Object.assign(row, { isLive: false, hasActivePrompt: false, pendingInteractions: [] });
    }
    if (!this.#hasLaterPages) this.cursor = page.nextCursor;
    this.#add(page.sessions);
    this.live = live;
    this.unreadable = page.unreadable;
    this.unindexed = page.unindexed ?? 0;
  }

  async extend() {
    const page = await this.#page(this.cursor);
    this.#add(page.sessions);
    this.cursor = page.nextCursor;
    this.#hasLaterPages = true;
  }

  /** Reads a session again, since it may be on a page that is not polled. @param {string} id */
  async reread(id) {
    if (!this.#hasLaterPages || !this.#rows.has(id)) return;
    /** @type {Detail | undefined} */
    const detail = await get(`/session/${id}`).catch(() => undefined);
    const { archiveState, group } = this.filters;
    const belongs = detail?.session.isArchived === Boolean(archiveState) && (!group || detail.session.groupId === group);
    if (belongs) this.#add([{ ...detail.session, snippet: this.#rows.get(id)?.snippet, isPinned: Boolean(this.query.view && detail.session.isPinned) }]);
    else this.#rows.delete(id);
  }

  /** @returns {[string, Session[]][]} */
  sections() {
    const live = new Map(this.live.map((row) => [row.sessionId, row]));
    const rows = [...this.#rows.values()].map((row) => ({ ...(live.get(row.sessionId) ?? row), snippet: row.snippet })).sort(compare);
    if (this.filters.text) return [['Matches', rows]];
    const isBusy = (/** @type {Session} */ row) => isWaiting(row) || row.hasActivePrompt;
    const [busy, rest] = [this.live.filter(isBusy), rows.filter((row) => !(live.has(row.sessionId) && isBusy(row)))];
    return [
      ['Waiting for you', busy.filter(isWaiting)],
      ['Working', busy.filter((row) => !isWaiting(row))],
      ['Pinned', rest.filter((row) => row.isPinned)],
      [this.filters.archiveState ? 'Archived' : 'Recent', rest.filter((row) => !row.isPinned)],
    ];
  }

  /** @param {string | null} [cursor] @returns {Promise<Api['SessionList']>} */
  #page(cursor) {
    const { text, workspace } = this.filters;
    const query = { ...this.query, size: PAGE, cursor };
    return text ? get('/sessions/search', { ...query, q: text, workspace }) : get(this.path, query);
  }

  /** @param {Session[]} sessions */
  #add(sessions) {
    for (const session of sessions) this.#rows.set(session.sessionId, session);
  }
}
