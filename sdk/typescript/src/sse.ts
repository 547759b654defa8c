// One connection to a session's event stream.
import { createParser } from 'eventsource-parser';

import type { Api } from './api.js';
import { AcpdError, overNetwork, unexpected } from './error.js';
import type { CallOptions, WireEvent } from './types.js';

/** A place in a session's events. What a create, load, resume or send gives is one too. */
export interface Cursor {
  lastEventId: number;
  eventEpoch?: string | undefined;
}

export interface ConnectionOptions extends CallOptions {
  /** How long a connection may be silent before it counts as broken. The daemon speaks every 15 s. Default 45,000. */
  silenceMs?: number;
}

/** Gives whole events only. It never ends by itself: the end of the stream is a failed connection. */
export async function* connect(
  api: Api,
  sessionId: string,
  cursor: Cursor,
  options: ConnectionOptions,
): AsyncGenerator<{ event: WireEvent; epoch: string | undefined }, never> {
  const hangUp = new AbortController();
  const signal = options.signal ? AbortSignal.any([options.signal, hangUp.signal]) : hangUp.signal;
  // The clock runs only while we wait, so a slow consumer is not taken for a dead link.
  const unlessSilent = <T>(step: Promise<T>) => {
    const timer = setTimeout(() => {
      hangUp.abort(new AcpdError('connection_failed', 'the event stream went silent'));
    }, options.silenceMs ?? 45_000);
    return step.finally(() => {
      clearTimeout(timer);
    });
  };

  try {
    const header = { 'Last-Event-ID': String(cursor.lastEventId), 'X-Qwen-Event-Epoch': cursor.eventEpoch };
    const response = await unlessSilent(api.open('GET /session/{sessionId}/events', { path: { sessionId }, header, signal }));
    if (!response.body || !response.headers.get('content-type')?.startsWith('text/event-stream')) {
      throw unexpected(response, 'something other than an event stream');
    }
    const epoch = response.headers.get('x-qwen-event-epoch') ?? undefined;
    const [reader, decoder] = [response.body.getReader(), new TextDecoder()];
    const frames: string[] = [];
    const parser = createParser({ onEvent: ({ data }) => frames.push(data) });
    for (;;) {
      const { done, value } = await unlessSilent(overNetwork(reader.read(), response.url, signal));
      if (done) throw new AcpdError('connection_failed', 'the event stream ended');
      parser.feed(decoder.decode(value, { stream: true }));
      for (const frame of frames.splice(0)) {
        signal.throwIfAborted();
        yield { event: JSON.parse(frame) as WireEvent, epoch };
      }
    }
  } finally {
    hangUp.abort();
  }
}
