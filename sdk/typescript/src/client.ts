// The way in: sessions, lists and scheduled tasks.
import { Api, type ClientOptions, type Request } from './api.js';
import { Session } from './session.js';
import type { Attachment, CallOptions, Schemas, SessionInfo, Task } from './types.js';

export type ListQuery = NonNullable<Request<'GET /sessions'>['query']> & {
  /** An absolute path. Absent: the sessions of every folder. */
  cwd?: string;
};

export type SearchQuery = Omit<NonNullable<Request<'GET /sessions/search'>['query']>, 'q' | 'workspace'> & ListQuery;

async function* allPages(
  cursor: ListQuery['cursor'],
  getPage: (cursor: ListQuery['cursor']) => Promise<Schemas['SessionList']>,
): AsyncGenerator<SessionInfo, void> {
  do {
    const page = await getPage(cursor);
    yield* page.sessions;
    cursor = page.nextCursor;
  } while (cursor);
}

export class Client {
  /** For the routes that have no method here. */
  readonly api: Api;
  readonly tasks: Tasks;

  constructor(options: ClientOptions) {
    this.api = new Api(options);
    this.tasks = new Tasks(this.api);
  }

  capabilities({ signal }: CallOptions = {}): Promise<Schemas['Capabilities']> {
    return this.api.call('GET /capabilities', { signal });
  }

  /** Makes a new session, unless `sessionScope: 'single'` asks for the folder's shared one. */
  async create(fields: Schemas['CreateSession'] = {}, { signal }: CallOptions = {}): Promise<Session<Attachment>> {
    const body = { ...fields, sessionScope: fields.sessionScope ?? 'thread' };
    return new Session(this.api, await this.api.call('POST /session', { body, signal }));
  }

  /** Names a session, live or stored. It makes no request. */
  session(sessionId: string): Session {
    return new Session(this.api, { sessionId });
  }

  /** Every session that matches, latest activity first. Pages of `size` are fetched as the loop needs them. */
  list(query: ListQuery = {}, options?: CallOptions): AsyncGenerator<SessionInfo, void> {
    return allPages(query.cursor, (cursor) => this.listPage({ ...query, cursor }, options));
  }

  listPage({ cwd, ...query }: ListQuery = {}, { signal }: CallOptions = {}): Promise<Schemas['SessionList']> {
    return cwd === undefined
      ? this.api.call('GET /sessions', { query, signal })
      : this.api.call('GET /workspace/{workspace}/sessions', { path: { workspace: cwd }, query, signal });
  }

  /** As `list`, for the sessions that have all the words. It waits for any that are not yet indexed. */
  search(words: string, query: SearchQuery = {}, options?: CallOptions): AsyncGenerator<SessionInfo, void> {
    return allPages(query.cursor, async (cursor) => {
      for (;;) {
        // Each call indexes some more. A later page must follow on from the first, so it does not wait.
        const page = await this.searchPage(words, { ...query, cursor }, options);
        if (!page.unindexed || cursor !== query.cursor) return page;
      }
    });
  }

  /** It answers promptly: `unindexed` counts the sessions that it could not yet search. */
  searchPage(words: string, { cwd, ...query }: SearchQuery = {}, { signal }: CallOptions = {}): Promise<Schemas['SessionList']> {
    return this.api.call('GET /sessions/search', { query: { ...query, q: words, workspace: cwd }, signal });
  }
}

export class Tasks {
  readonly #api: Api;

  constructor(api: Api) {
    this.#api = api;
  }

  async list({ signal }: CallOptions = {}): Promise<Task[]> {
    return (await this.#api.call('GET /scheduled-tasks', { signal })).tasks;
  }

  /** It needs a `prompt`, and `cron` or `at`. */
  create(body: Schemas['TaskFields'], { signal }: CallOptions = {}): Promise<Task> {
    return this.#api.call('POST /scheduled-tasks', { body, signal });
  }

  /** `{ enabled: false }` pauses it. */
  update(taskId: string, body: Schemas['TaskFields'], { signal }: CallOptions = {}): Promise<Task> {
    return this.#api.call('PATCH /scheduled-tasks/{taskId}', { path: { taskId }, body, signal });
  }

  /** Sends its prompt now. The last of `runs` says where. */
  run(taskId: string, { signal }: CallOptions = {}): Promise<Task> {
    return this.#api.call('POST /scheduled-tasks/{taskId}/run', { path: { taskId }, signal });
  }

  /** Its transcripts stay. */
  async delete(taskId: string, { signal }: CallOptions = {}): Promise<void> {
    await this.#api.call('DELETE /scheduled-tasks/{taskId}', { path: { taskId }, signal });
  }
}
