// What can be done with one session.
import type { Api } from './api.js';
import { Backoff } from './backoff.js';
import { AcpdError, fromFault, overNetwork } from './error.js';
import { EventStream, type StreamOptions } from './events.js';
import type { Cursor } from './sse.js';
import { type PermissionHandler, type Reply, eventsOfTurn, readReply } from './turn.js';
import type { Attachment, CallOptions, ContentBlock, Schemas, SessionEvent, SessionInfo } from './types.js';

export type Prompt = string | ContentBlock[];

export interface EventsOptions extends StreamOptions {
  /** Absent: from now on. `{ lastEventId: 0 }` is the whole history. */
  after?: Cursor;
}

export interface PromptOptions extends StreamOptions {
  /** Without it, a request waits until another client answers. */
  onPermission?: PermissionHandler;
}

export interface RecordOptions extends CallOptions {
  contentLevel?: Schemas['ContentLevel'];
}

interface Named {
  sessionId: string;
  clientId?: string;
}

export class Session<Info extends Named = Named> {
  readonly id: string;
  /** The daemon's answer to the call that made this object. `status()` gives the present state. */
  readonly info: Info;
  readonly #api: Api;
  #clientId: string | undefined;

  constructor(api: Api, info: Info) {
    this.id = info.sessionId;
    this.info = info;
    this.#api = api;
    this.#clientId = info.clientId;
  }

  /** The session must be live. */
  status(options?: CallOptions): Promise<SessionInfo> {
    return this.#api.call('GET /session/{sessionId}/status', this.#request(options));
  }

  /** Makes the session live and joins it. `compactedReplay` holds its newest events. */
  load(options?: CallOptions): Promise<Attachment> {
    return this.#join('load', options);
  }

  /** As `load`, without the events. */
  resume(options?: CallOptions): Promise<Attachment> {
    return this.#join('resume', options);
  }

  /** Resolves once the starting point is fixed: nothing that happens later is missed. */
  async events({ after, ...options }: EventsOptions = {}): Promise<EventStream> {
    if (after) return new EventStream(this.#api, this.id, after, options);
    // A stream opened with no cursor does not say where it starts, so it could not be resumed before its first event.
    const { lastEventId, pendingInteractions } = await this.status(options);
    const waiting = pendingInteractions
      .filter(({ kind }) => kind === 'permission')
      .map(({ request }) => ({ v: 1, type: 'permission_request', data: request }) as SessionEvent);
    return new EventStream(this.#api, this.id, { lastEventId }, options, waiting);
  }

  /** Queues a prompt, and resolves once it is on disk. */
  send(prompt: Prompt, options?: CallOptions): Promise<Schemas['Accepted']> {
    const blocks: ContentBlock[] = typeof prompt === 'string' ? [{ type: 'text', text: prompt }] : prompt;
    return this.#api.call('POST /session/{sessionId}/prompt', { ...this.#asClient(options), body: { prompt: blocks } });
  }

  /** Sends a prompt when the loop starts, and gives that turn's events up to its `turn_complete`. */
  async *stream(prompt: Prompt, options: StreamOptions = {}): AsyncGenerator<SessionEvent, void> {
    const accepted = await this.send(prompt, options);
    yield* eventsOfTurn(new EventStream(this.#api, this.id, accepted, options), accepted.promptId);
  }

  /** Sends a prompt, and waits for the whole reply. */
  prompt(prompt: Prompt, { onPermission, signal, ...options }: PromptOptions = {}): Promise<Reply> {
    return readReply(
      (failed) => this.stream(prompt, { ...options, signal: signal ? AbortSignal.any([signal, failed]) : failed }),
      async (request, unwanted) => {
        if (!onPermission) return;
        const optionId = await onPermission(request, unwanted);
        // The daemon may have gone down while the user was thinking. A second vote does no harm.
        const whileWanted = { ...options, signal: unwanted };
        await new Backoff(whileWanted).retry(() => this.answer(request.requestId, optionId, whileWanted));
      },
    );
  }

  /** Answers a permission request; `null` answers "cancelled". Gives false if the request is no longer open. */
  async answer(requestId: string, optionId: string | null, options?: CallOptions): Promise<boolean> {
    const outcome = optionId === null ? { outcome: 'cancelled' } : { outcome: 'selected', optionId };
    const request = { ...this.#asClient(options), path: { sessionId: this.id, requestId }, body: { outcome } };
    try {
      await this.#api.call('POST /session/{sessionId}/permission/{requestId}', request);
      return true;
    } catch (error) {
      if (error instanceof AcpdError && ['permission_not_found', 'permission_already_resolved'].includes(error.code)) return false;
      throw error;
    }
  }

  /** Cancels the current turn. Queued prompts still run. */
  cancel(options?: CallOptions): Promise<void> {
    return this.#api.call('POST /session/{sessionId}/cancel', this.#asClient(options));
  }

  /** A branch at `atRecordId` is only stored: `load` or `resume` it before a prompt. */
  async branch(body: Schemas['BranchSession'] = {}, options?: CallOptions): Promise<Session<Schemas['Branch']>> {
    return new Session(this.#api, await this.#api.call('POST /session/{sessionId}/branch', { ...this.#request(options), body }));
  }

  /** Gives the name as it was stored. */
  async rename(displayName: string, options?: CallOptions): Promise<string> {
    const request = { ...this.#request(options), body: { displayName } };
    return (await this.#api.call('PATCH /session/{sessionId}/metadata', request)).displayName;
  }

  /** `agent-session` gives the stream of an Agent Session Record, redacted unless `contentLevel` says otherwise. */
  export(format: 'agent-session', options?: RecordOptions): Promise<string>;
  export(format: Schemas['Format'] | 'agent-session', options?: CallOptions): Promise<string>;
  async export(format: Schemas['Format'] | 'agent-session', options?: RecordOptions): Promise<string> {
    const [request, contentLevel] = [this.#request(options), options?.contentLevel];
    // Other formats hold everything, which someone who asked for less must not be given.
    if (contentLevel && format !== 'agent-session') {
      throw new AcpdError('invalid_export_format', 'only the agent-session format has a contentLevel');
    }
    const response = await (format === 'agent-session'
      ? this.#api.open('GET /session/{sessionId}/agent-session', { ...request, query: { contentLevel } })
      : this.#api.open('GET /session/{sessionId}/export', { ...request, query: { format } }));
    return overNetwork(response.text(), response.url, options?.signal);
  }

  /** Leaves the session. The last client to leave an idle session closes it. */
  async detach(options?: CallOptions): Promise<void> {
    if (this.#clientId) await this.#api.call('POST /session/{sessionId}/detach', this.#asClient(options));
    this.#clientId = undefined;
  }

  /** Closes the session for every client, and keeps its transcript. */
  async close(options?: CallOptions): Promise<void> {
    await this.#api.call('DELETE /session/{sessionId}', this.#request(options));
    this.#clientId = undefined;
  }

  /** Closes the session, and hides it from lists. */
  archive(options?: CallOptions): Promise<void> {
    return this.#change('archive', options);
  }

  unarchive(options?: CallOptions): Promise<void> {
    return this.#change('unarchive', options);
  }

  /** Deletes the transcript for good. Its branches stay whole. */
  delete(options?: CallOptions): Promise<void> {
    return this.#change('delete', options);
  }

  async #join(how: 'load' | 'resume', options?: CallOptions): Promise<Attachment> {
    const attachment = await this.#api.call(`POST /session/{sessionId}/${how}`, this.#request(options));
    // A place left behind would keep the session open after `detach`. It is gone already if the session was closed.
    if (attachment.attached) await this.detach(options).catch(() => undefined);
    this.#clientId = attachment.clientId;
    return attachment;
  }

  /** These routes take many sessions, and so report a failure with 200. */
  async #change(how: 'archive' | 'unarchive' | 'delete', { signal }: CallOptions = {}): Promise<void> {
    const { notFound, errors } = await this.#api.call(`POST /sessions/${how}`, { body: { sessionIds: [this.id] }, signal });
    if (errors[0]) throw fromFault(errors[0]);
    if (notFound.length > 0) {
      throw fromFault({ code: 'session_not_found', error: `there is no session ${this.id}`, sessionId: this.id }, 404);
    }
  }

  #request({ signal }: CallOptions = {}) {
    return { path: { sessionId: this.id }, signal };
  }

  #asClient(options?: CallOptions) {
    return { ...this.#request(options), header: { 'X-Qwen-Client-Id': this.#clientId } };
  }
}
