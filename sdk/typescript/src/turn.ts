// One prompt's events, and its reply.
import { AcpdError, type ErrorCode, fromFault } from './error.js';
import type { PermissionRequest, SessionEvent, TurnComplete } from './types.js';

export interface Reply extends TurnComplete {
  /** The text of the agent's messages, joined. */
  text: string;
}

/**
 * Gives the `optionId` to choose, or `null` to answer "cancelled".
 * `signal` aborts once no answer is wanted: another client gave one, or the turn is over.
 */
export type PermissionHandler = (request: PermissionRequest, signal: AbortSignal) => string | null | Promise<string | null>;

/** Ends with the prompt's `turn_complete`, and throws if it ends any other way. */
export async function* eventsOfTurn(events: AsyncIterable<SessionEvent>, promptId: string): AsyncGenerator<SessionEvent, void> {
  let lastId = 0;
  for await (const event of events) {
    if (event.type === 'storage_error') throw fromFault(event.data);
    // A resync replays what was given already. No id is ever used for two events.
    if (event.promptId !== promptId || !event.id || event.id <= lastId) continue;
    lastId = event.id;
    if (event.type === 'turn_error') {
      const { code, message, ...details } = event.data;
      throw new AcpdError(code as ErrorCode, message, { details });
    }
    if (event.type === 'pending_prompt_completed' && event.data.state === 'removed') break;
    yield event;
    if (event.type === 'turn_complete') return;
  }
  throw new AcpdError('prompt_removed', 'the prompt was removed before it could run', { details: { promptId } });
}

/** Reads a turn to its end. Questions are asked beside the reading, since another client may answer first. */
export async function readReply(
  read: (signal: AbortSignal) => AsyncIterable<SessionEvent>,
  ask: (request: PermissionRequest, signal: AbortSignal) => Promise<void>,
): Promise<Reply> {
  const failed = new AbortController();
  const questions = new Map<string, AbortController>();
  let text = '';
  try {
    for await (const { type, data } of read(failed.signal)) {
      if (type === 'turn_complete') return { ...data, text };
      if (type === 'session_update' && data.update.sessionUpdate === 'agent_message_chunk') {
        if (data.update.content.type === 'text') text += data.update.content.text;
      } else if (type === 'permission_request') {
        const question = new AbortController();
        questions.set(data.requestId, question);
        ask(data, question.signal).catch((error: unknown) => {
          if (!question.signal.aborted) failed.abort(error);
        });
      } else if (type === 'permission_resolved') {
        questions.get(data.requestId)?.abort();
      }
    }
    throw new AcpdError('internal', 'the turn ended with no turn_complete');
  } finally {
    for (const question of questions.values()) question.abort();
  }
}
