// The one type of error that the SDK throws, apart from a signal's own reason.
import type { Schemas } from './types.js';

/** The daemon's codes, and the SDK's own. */
export type ErrorCode = Schemas['Code'] | 'capability_missing' | 'connection_failed' | 'unexpected_response';

export class AcpdError extends Error {
  override readonly name = 'AcpdError';
  readonly code: ErrorCode;
  /** Absent if the failure was not an HTTP response, such as a turn's. */
  readonly status: number | undefined;
  /** The rest of what the daemon said, such as `sessionId` or `limit`. */
  readonly details: Record<string, unknown>;

  constructor(code: ErrorCode, message: string, more: { status?: number; details?: object; cause?: unknown } = {}) {
    super(message, 'cause' in more ? { cause: more.cause } : {});
    this.code = code;
    this.status = more.status;
    this.details = { ...more.details };
  }
}

export function fromFault({ error, code, ...details }: Schemas['Fault'], status?: number): AcpdError {
  return new AcpdError(code, error, { status, details });
}

/** The body may be a proxy's and not the daemon's. */
export async function fromResponse(response: Response): Promise<AcpdError> {
  const { status } = response;
  const body = (await response.json().catch(() => null)) as Partial<Schemas['Fault']> | null;
  return typeof body?.error === 'string' && typeof body.code === 'string'
    ? fromFault(body as Schemas['Fault'], status)
    : unexpected(response, `status ${status}`);
}

export function unexpected({ url, status }: Response, what: string): AcpdError {
  return new AcpdError('unexpected_response', `${url} answered with ${what}`, { status });
}

/** Awaits a step on the network, and names its failure. */
export async function overNetwork<T>(step: Promise<T>, url: string, signal?: AbortSignal): Promise<T> {
  try {
    return await step;
  } catch (cause) {
    signal?.throwIfAborted();
    throw new AcpdError('connection_failed', `the connection to ${url} failed; is acpd serve running?`, { cause });
  }
}
