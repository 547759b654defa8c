// A session's events, each once and in order, over as many connections as that takes.
import type { Api } from './api.js';
import { Backoff, type RetryOptions } from './backoff.js';
import { AcpdError, fromFault } from './error.js';
import { type ConnectionOptions, type Cursor, connect } from './sse.js';
import type { SessionEvent } from './types.js';

export interface StreamOptions extends ConnectionOptions, RetryOptions {}

/** A loop that was left, or that threw, can be started again: it goes on from `cursor`. */
export class EventStream implements AsyncIterable<SessionEvent> {
  readonly #api: Api;
  readonly #sessionId: string;
  readonly #options: StreamOptions;
  readonly #waiting: SessionEvent[];
  readonly #backoff: Backoff;
  #cursor: Cursor;

  /** `waiting` comes before the events after the cursor. */
  constructor(api: Api, sessionId: string, after: Cursor, options: StreamOptions, waiting: SessionEvent[] = []) {
    this.#api = api;
    this.#sessionId = sessionId;
    this.#cursor = { lastEventId: after.lastEventId, eventEpoch: after.eventEpoch };
    this.#options = options;
    this.#waiting = waiting;
    this.#backoff = new Backoff(options);
  }

  /** The place of the last event given. Store it, to go on in another process. */
  get cursor(): Cursor {
    return { ...this.#cursor };
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<SessionEvent, void> {
    for (let event; (event = this.#waiting.shift()); ) yield event;
    for (;;) {
      try {
        yield* this.#untilClosed();
        return;
      } catch (error) {
        await this.#backoff.after(error);
      }
    }
  }

  async *#untilClosed(): AsyncGenerator<SessionEvent, void> {
    let [isReplaying, isClosed] = [true, false];
    for await (const { event, epoch } of connect(this.#api, this.#sessionId, this.#cursor, this.#options)) {
      if (event.type === 'stream_error') throw fromFault(event.data);
      if (event.type === 'session_died') {
        throw new AcpdError('session_died', `the process of session ${this.#sessionId} ended; resume it to go on`);
      }
      // A new epoch is taken with an event and not with the headers, or a cut between them would hide the resync.
      const lastEventId = event.type === 'state_resync_required' ? 0 : (event.id ?? this.#cursor.lastEventId);
      this.#cursor = { lastEventId, eventEpoch: epoch };
      this.#backoff.reset();

      if (event.type === 'replay_complete') isReplaying = false;
      else yield event;
      // A close in the replay is old if the session was opened again after it.
      if (event.type === 'session_closed' || event.type === 'session_opened') isClosed = event.type === 'session_closed';
      if (isClosed && !isReplaying) return;
    }
  }
}
