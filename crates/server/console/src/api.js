// The daemon's public API, and whether it can be reached.

export const SOURCE_TYPE = 'web_shell';
const KEY = 'key';

/** `changed` follows each change that this page makes; `online`, `offline` and `signed-out` are what they say. */
export const daemon = new EventTarget();
/** @param {string} name */
const announce = (name) => daemon.dispatchEvent(new Event(name));

export class ApiError extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @param {unknown} error @param {string} code */
export const hasCode = (error, code) => error instanceof ApiError && error.code === code;

function offline() {
  announce('offline');
  return new ApiError('offline', 'acpd cannot be reached');
}

/** The server takes no half of a surrogate pair, which a chunk of text may end in. @param {string} _ @param {unknown} value */
const wellFormed = (_, value) => (typeof value === 'string' ? value.toWellFormed() : value);

/**
 * @param {string} path
 * @param {Omit<RequestInit, 'body' | 'headers'> & { body?: object, headers?: Record<string, string> }} options
 * @returns {Promise<Response>}
 */
export async function request(path, options = {}) {
  const key = localStorage.getItem(KEY) ?? '';
  const response = await fetch(path, {
    ...options,
    cache: 'no-store',
    headers: { 'x-acpd-key': key, 'content-type': 'application/json', ...options.headers },
    body: options.body && JSON.stringify(options.body, wellFormed),
  }).catch((error) => Promise.reject(options.signal?.aborted ? error : offline()));
  // An error that is not ours comes from a proxy in front of a daemon that is down.
  const fault = response.ok ? undefined : await response.json().catch(() => Promise.reject(offline()));
  announce('online');
  if (!fault) return response;
  if (response.status === 401) {
    // Another tab has signed in meanwhile.
    if (key !== (localStorage.getItem(KEY) ?? '')) return request(path, options);
    announce('signed-out');
  }
  throw new ApiError(fault.code, fault.error);
}

/** @param {Response} response @returns {Promise<any>} */
export const json = (response) => response.json().catch(() => Promise.reject(offline()));

/** @param {string} path @param {Record<string, string | number | boolean | null | undefined>} query */
export async function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value).map(([name, value]) => [name, String(value)]);
  return json(await request(given.length ? `${path}?${new URLSearchParams(given)}` : path));
}

/** @param {'POST' | 'PATCH' | 'DELETE'} method @param {string} path @param {object} [body] */
export async function change(method, path, body) {
  try {
    const response = await request(path, { method, body });
    return response.status === 204 ? undefined : await json(response);
  } finally {
    announce('changed');
  }
}

/** @param {string} workspace */
export const workspacePath = (workspace) => `/workspace/${encodeURIComponent(workspace)}`;

/** @param {string} code */
export async function signIn(code) {
  localStorage.setItem(KEY, (await change('POST', '/sign-in', { code })).key);
}

export async function signOut() {
  await request('/sign-out', { method: 'POST' });
  localStorage.removeItem(KEY);
  location.reload();
}

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Runs `work` now, after each change, and at an interval, but never twice at once. A hidden page
 * runs it a fifth as often. The function that it gives asks for another run.
 * @param {() => Promise<void>} work
 * @param {{ every: number, signal: AbortSignal, onError: (error: Error) => void }} options
 */
export function poll(work, { every, signal, onError }) {
  let asked = Promise.withResolvers();
  const again = () => asked.resolve(undefined);
  daemon.addEventListener('changed', again, { signal });
  document.addEventListener('visibilitychange', again, { signal });
  queueMicrotask(async () => {
    while (!signal.aborted) {
      asked = Promise.withResolvers();
      let pause = document.hidden ? every * 5 : every;
      await work().catch((error) => {
        if (hasCode(error, 'offline')) pause = Math.min(pause, 1000);
        else if (!signal.aborted) onError(error);
      });
      await Promise.race([asked.promise, sleep(pause)]);
    }
  });
  return again;
}
