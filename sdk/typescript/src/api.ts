// Calls any route of the daemon, typed by the OpenAPI file.
import { AcpdError, fromResponse, overNetwork, unexpected } from './error.js';
import type { paths } from './generated/api.js';
import type { CallOptions } from './types.js';

type Method = 'get' | 'post' | 'put' | 'patch' | 'delete';
type MethodsOf<Path extends keyof paths> = { [M in Method]: paths[Path][M] extends object ? M : never }[Method];

/** Such as `GET /session/{sessionId}/status`. */
export type Route = { [Path in keyof paths]: `${Uppercase<MethodsOf<Path>>} ${Path}` }[keyof paths];

type Operation<R extends Route> = R extends `${infer M} ${infer Path extends keyof paths}`
  ? NonNullable<paths[Path][Lowercase<M> & Method]>
  : never;
type Json<Message> = Message extends { content: { 'application/json': infer Body } } ? Body : undefined;

export type Request<R extends Route> = Omit<Operation<R>['parameters'], 'cookie'> &
  CallOptions & { body?: Json<Operation<R>['requestBody']> };
export type Result<R extends Route> = Json<Operation<R>['responses'][Exclude<keyof Operation<R>['responses'], 'default'>]>;

type Values = Record<string, string | number | null | undefined>;
interface AnyRequest extends CallOptions {
  path?: Values;
  query?: Values;
  header?: Values;
  body?: Record<string, unknown>;
}

export interface ClientOptions {
  /** What `acpd serve` printed. It may have a path, behind a proxy. */
  url: string | URL;
  token: string;
  fetch?: typeof fetch;
}

const SOURCE_FEATURE = 'session_source_metadata';
const SOURCE_FIELDS = ['sourceType', 'sourceId', 'excludeSourceType'];

function given(values: Values = {}): [string, string][] {
  return Object.entries(values).flatMap(([name, value]) => (value == null ? [] : [[name, String(value)]]));
}

export class Api {
  readonly #url: string;
  readonly #token: string;
  readonly #fetch: typeof fetch;

  constructor(options: ClientOptions) {
    this.#url = new URL(options.url).href.replace(/\/+$/, '');
    this.#token = options.token;
    // A browser's fetch refuses to be called as another object's method.
    this.#fetch = (url, init) => (options.fetch ?? fetch)(url, init);
  }

  /** Gives a route's JSON. */
  async call<R extends Route>(route: R, request: Request<R>): Promise<Result<R>> {
    const response = await this.open(route, request);
    const text = await overNetwork(response.text(), this.#url, request.signal);
    try {
      return (response.headers.has('content-type') || text ? JSON.parse(text) : undefined) as Result<R>;
    } catch {
      throw unexpected(response, 'something other than JSON');
    }
  }

  /** Gives a route's successful response, with its body unread. */
  async open<R extends Route>(route: R, request: Request<R>): Promise<Response> {
    const { path, query, header, body, signal } = request as AnyRequest;
    if (SOURCE_FIELDS.some((name) => (body?.[name] ?? query?.[name]) != null)) await this.#requireSources(signal);

    const [method, template = ''] = route.split(' ');
    const filled = template.replace(/\{(\w+)\}/g, (_, name: string) => encodeURIComponent(path?.[name] ?? ''));
    const search = new URLSearchParams(given(query)).toString();
    const headers = new Headers(given({ ...header, authorization: `Bearer ${this.#token}` }));
    if (body) headers.set('content-type', 'application/json');

    const init = { method, headers, body: body && JSON.stringify(body), signal };
    const response = await overNetwork(this.#fetch(this.#url + filled + (search && `?${search}`), init), this.#url, signal);
    if (!response.ok) throw await fromResponse(response);
    return response;
  }

  /** Asked each time, since another daemon may have taken this one's place. */
  async #requireSources(signal?: AbortSignal): Promise<void> {
    const { features } = await this.call('GET /capabilities', { signal });
    if (!features.includes(SOURCE_FEATURE)) {
      const message = `this daemon lacks ${SOURCE_FEATURE}, and would ignore source fields and filters; upgrade it`;
      throw new AcpdError('capability_missing', message, { details: { capability: SOURCE_FEATURE } });
    }
  }
}
