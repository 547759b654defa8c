// The sessions that match one set of filters: every live one, and as many pages of the rest as were asked for.
import { get, workspacePath } from '../api.js';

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
  #hasLaterPages = false;

  /** @param {Filters} filters */
  constructor(filters) {
    const { workspace, agent, sourceType, group, archiveState } = filters;
    this.filters = filters;
    this.isFiltered = Object.values(filters).some(Boolean);
    this.path = `${workspace ? workspacePath(workspace) : ''}/sessions`;
    // The view that has pins and groups cannot be combined with a source.
    this.query = { agent, sourceType, group, archiveState, view: !sourceType && 'organized' };
  }

  async refresh() {
    const { text, workspace, agent, sourceType, archiveState } = this.filters;
    if (text) {
      /** @type {Api['SessionList']} */
      const found = await get('/sessions/search', { q: text, size: PAGE, workspace, agent, sourceType, archiveState });
      this.#rows = new Map(found.sessions.map((row) => [row.sessionId, row]));
      return;
    }
    const [page, live] = await Promise.all([this.#page(), liveSessions(this.path, this.query)]);
    const last = page.sessions.at(-1);
    // After more changes than a page holds, there would be a gap between it and the later pages.
    const lastBefore = last && this.#rows.get(last.sessionId);
    this.#hasLaterPages &&= Boolean(page.nextCursor && last && lastBefore && compare(lastBefore, last) === 0);
    for (const [id, row] of this.#rows) {
      if (!this.#hasLaterPages || (last && compare(row, last) <= 0)) this.#rows.delete(id);
      else Object.assign(row, { isLive: false, hasActivePrompt: false, isWaitingForPermission: false });
    }
    if (!this.#hasLaterPages) this.cursor = page.nextCursor;
    this.#add(page.sessions);
    this.live = live;
    this.unreadable = page.unreadable;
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
    if (belongs) this.#add([{ ...detail.session, isPinned: Boolean(this.query.view && detail.session.isPinned) }]);
    else this.#rows.delete(id);
  }

  /** @returns {[string, Session[]][]} */
  sections() {
    if (this.filters.text) return [['Matches', [...this.#rows.values()]]];
    const live = new Map(this.live.map((row) => [row.sessionId, row]));
    const busy = this.live.filter((row) => row.isWaitingForPermission || row.hasActivePrompt);
    const rest = [...this.#rows.values()].map((row) => live.get(row.sessionId) ?? row).filter((row) => !busy.includes(row)).sort(compare);
    return [
      ['Waiting for you', busy.filter((row) => row.isWaitingForPermission)],
      ['Working', busy.filter((row) => !row.isWaitingForPermission)],
      ['Pinned', rest.filter((row) => row.isPinned)],
      [this.filters.archiveState ? 'Archived' : 'Recent', rest.filter((row) => !row.isPinned)],
    ];
  }

  /** @param {string | null} [cursor] @returns {Promise<Api['SessionList']>} */
  #page(cursor) {
    return get(this.path, { ...this.query, size: PAGE, cursor });
  }

  /** @param {Session[]} sessions */
  #add(sessions) {
    for (const session of sessions) this.#rows.set(session.sessionId, session);
  }
}
