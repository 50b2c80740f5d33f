import { messageOf, PatchbayError, type Secrets } from '../../../src/plugin/index.js';
import { readText } from '../../http/bodies.js';
import { notMcp, statusOf } from '../../http/failures.js';
import type { PostOutcome } from './endpoint.js';

/** These open a session, so they are harmless to send more than once. */
const OPENING_METHODS: unknown[] = ['initialize', 'server/discover'];
const NOT_FOUND: unknown[] = [404, 405, 410];
/** What else a proxy, or the application at its root, may answer for a path. A success fails only if it is a web page. */
const MAYBE_ELSEWHERE: unknown[] = [200, 301, 302, 303, 403, 502];
const MAX_PAGE_BYTES = 1024 * 1024;
const REMEDY = 'If it is behind a proxy, have it name the public path, or have the proxy pass that one on.';

type Post = (url: URL) => Promise<PostOutcome>;

/**
 * Where an HTTP+SSE session's messages go. A server behind a proxy does not know the proxy's prefix, and names a path
 * without it. If the first message finds no server there, the path is tried under the stream's own folder.
 */
export class MessageUrl {
  /** What may go before the named path. */
  readonly #prefixes: readonly string[];
  /** The failure of each prefix before the one in use. They outlast a pause for a rate limit. */
  readonly #misses: PatchbayError[] = [];

  constructor(
    /** A stream may name its endpoint again. */
    public named: URL,
    stream: URL,
    private readonly secrets: Secrets,
  ) {
    this.#prefixes = ['', ...prefixesFor(named.pathname, stream.pathname)];
  }

  post(method: string | undefined, send: Post): Promise<PostOutcome> {
    return OPENING_METHODS.includes(method) ? this.#find(send) : send(this.#urlAt(this.#misses.length));
  }

  #urlAt(index: number): URL {
    return Object.assign(new URL(this.named), { pathname: this.#prefixes[index] + this.named.pathname });
  }

  async #find(send: Post): Promise<PostOutcome> {
    const misses = this.#misses;
    for (;;) {
      try {
        return await this.#unlessPage(await send(this.#urlAt(misses.length)));
      } catch (error) {
        const status = statusOf(error);
        if (!(error instanceof PatchbayError) || status === undefined) throw error;
        const isMiss = NOT_FOUND.includes(status) || MAYBE_ELSEWHERE.includes(status);
        if (!isMiss) throw this.#naming(error, misses.length, '');
        if (misses.length + 1 < this.#prefixes.length) misses.push(error);
        else throw this.#nowhere([...misses, error]);
      }
    }
  }

  /** A web application may answer any path with its page. Express calls a plain "Accepted" HTML too. */
  async #unlessPage(outcome: PostOutcome): Promise<PostOutcome> {
    const { response } = outcome;
    if (response?.statusCode !== 200 || !response.headers['content-type']?.startsWith('text/html')) return outcome;
    const body = await readText(response, MAX_PAGE_BYTES).catch(() => '');
    if (/^\s*</.test(body)) throw notMcp(response, this.secrets.redact(body));
    return outcome;
  }

  /** Reports the last failure that says more than "not found", since that may be the server's own answer. */
  #nowhere(misses: readonly PatchbayError[]): PatchbayError {
    const index = Math.max(0, misses.map((miss) => NOT_FOUND.includes(statusOf(miss))).lastIndexOf(false));
    return this.#naming(misses[index]!, index, ` ${REMEDY}`);
  }

  #naming(error: PatchbayError, index: number, remedy: string): PatchbayError {
    const { code, cause } = error;
    const prefixed = index > 0 ? `, which was tried as ${shownPath(this.#urlAt(index))}` : '';
    const named = `Its event stream names the endpoint ${shownPath(this.named)} for messages${prefixed}.`;
    // These messages speak of a lost session, a wrong "url" or a request that may have run, and none of that applies.
    const isMisleading = NOT_FOUND.includes(statusOf(error)) || code === 'OUTCOME_UNKNOWN' || code === 'INVALID_RESULT';
    if (!isMisleading) return new PatchbayError(code, `${named} ${error.message}${remedy}`, { cause });
    const answer = code === 'INVALID_RESULT' ? 'a web page' : messageOf(cause);
    return new PatchbayError('SERVER_ERROR', `${named} The answer there is ${answer}.${remedy}`, { cause });
  }
}

/** The query holds the session's id, and a segment that is not a plain word may be a key. */
function shownPath({ pathname }: URL): string {
  return pathname.replace(/[^/]+/g, (segment) => (/^([a-z_.-]{1,15}|v\d+)$/.test(segment) ? segment : '…'));
}

/**
 * The prefixes that put a named path inside the stream's folder, the longest first. Anything else on that origin may be
 * another application. For a stream at `/tools/v1/sse`, `/v1/messages` gets `/tools/v1` and then `/tools`.
 */
function prefixesFor(named: string, stream: string): string[] {
  // A last segment of "sse" is the stream itself. Any other may be the proxy's prefix.
  const path = stream.replace(/\/sse\/?$/, '/');
  const folder = path.slice(0, path.lastIndexOf('/') + 1);
  if (folder !== '/' && named.startsWith(folder)) return [];
  const segments = path.replace(/\/$/, '').split('/');
  const ancestors = segments.map((_, dropped) => segments.slice(0, segments.length - dropped).join('/'));
  return ancestors.filter((prefix) => prefix !== '' && (prefix + named).startsWith(folder));
}
