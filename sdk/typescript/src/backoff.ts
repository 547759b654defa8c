// When to try again, and how long to wait first.
import { AcpdError } from './error.js';
import type { CallOptions } from './types.js';

export interface RetryOptions extends CallOptions {
  /** Called before each wait to reconnect. Throw from it to give up. */
  onRetry?: (error: AcpdError, delayMs: number) => void;
}

const FIRST_DELAY_MS = 100;
const LONGEST_DELAY_MS = 5000;

/** Whether waiting can cure it: the daemon is down or full, or a proxy cannot reach it. */
function isPassing({ code, status = 0 }: AcpdError): boolean {
  const isFromProxy = code === 'unexpected_response' && status >= 500;
  return code === 'connection_failed' || isFromProxy || [408, 429, 503].includes(status);
}

function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const timer = setTimeout(wake, signal?.aborted ? 0 : ms);
    signal?.addEventListener('abort', wake);
  });
}

export class Backoff {
  readonly #options: RetryOptions;
  #delayMs = FIRST_DELAY_MS;

  constructor(options: RetryOptions) {
    this.#options = options;
  }

  reset(): void {
    this.#delayMs = FIRST_DELAY_MS;
  }

  /** Waits if the error may pass, and throws it if not. */
  async after(error: unknown): Promise<void> {
    const { signal, onRetry } = this.#options;
    signal?.throwIfAborted();
    if (!(error instanceof AcpdError && isPassing(error))) throw error;
    // Jitter keeps a restarted daemon's clients from all coming back at once.
    const delayMs = Math.round(this.#delayMs * (0.75 + Math.random() / 4));
    this.#delayMs = Math.min(2 * this.#delayMs, LONGEST_DELAY_MS);
    onRetry?.(error, delayMs);
    await sleep(delayMs, signal);
  }

  /** Only for a call that can safely happen twice. */
  async retry<T>(call: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await call();
      } catch (error) {
        await this.after(error);
      }
    }
  }
}
