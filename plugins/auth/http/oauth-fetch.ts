import type { FetchLike } from '@modelcontextprotocol/client';
import { messageOf, onAbort } from '../../../src/plugin/index.js';
import { type HeaderMap, DEFAULT_HEADERS } from '../../http/address.js';
import { isEventStream, readText } from '../../http/bodies.js';
import { isRefusal } from '../../http/guard.js';
import { HttpPool } from '../../http/http-pool.js';
import { RequestCanceller } from '../../http/request-canceller.js';
import type { Authority } from '../formats.js';
import { noteServerAddress, Reach } from './network-policy.js';
import { isLoopback, type Setup } from '../setup.js';

const REQUEST_MS = 30_000;
const MAX_BODY_BYTES = 1024 * 1024;
const BODILESS_STATUSES = [204, 205, 304];

/** No answer came. It is a `TypeError`, as from `fetch`, since the SDK takes any other error for "not published". */
export class NoAnswerError extends TypeError {}

/** A server chooses these URLs, so plain HTTP may lead only to itself or to this machine. */
function assertSecure(url: URL, { address }: Setup): void {
  const isNear = isLoopback(url) || url.origin === address.url.origin;
  if (url.protocol === 'https:' || (url.protocol === 'http:' && isNear)) return;
  throw new TypeError(`The server names ${url.protocol}//${url.host} for OAuth, which needs HTTPS.`);
}

/** Rejects unless a person may be sent to `url`. The system would open another scheme with any program that claims it. */
export async function checkLoginPage(url: URL, setup: Setup, authority: Authority): Promise<void> {
  assertSecure(url, setup);
  await new Reach(setup, authority).checkPage(url);
}

/** The `fetch` for URLs that the server names or, with `authority`, that its authorization server names. */
export function oauthFetch(setup: Setup, signal?: AbortSignal, authority?: Authority): FetchLike {
  return fetchWithin(new Reach(setup, authority), setup, signal);
}

/** The `fetch` for an `assertion` function, whose URLs are the user's own choice. */
export function assertionFetch(setup: Setup): FetchLike {
  return fetchWithin(undefined, setup, setup.context.signal);
}

/** Each request has a socket to itself, so a single-use token never meets a stale one. */
function fetchWithin(reach: Reach | undefined, setup: Setup, signal: AbortSignal | undefined): FetchLike {
  const { context } = setup;
  return async (target, init = {}) => {
    const url = new URL(target);
    assertSecure(url, setup);
    const headers = { ...(await configuredFor(url, setup)), ...Object.fromEntries(new Headers(init.headers)) };
    const body = (init.body as string | URLSearchParams | undefined)?.toString();
    const pool = new HttpPool(context.secrets, reach ? await reach.guardFor(url) : context.guard);
    const canceller = new RequestCanceller();
    const timer = setTimeout(() => canceller.stop(), REQUEST_MS);
    const stopWatching = onAbort(signal, () => canceller.stop());
    try {
      const response = await pool.request(url, {
        method: init.method ?? 'GET',
        headers,
        body,
        canceller,
        isRepeatable: false,
      });
      if (url.origin === setup.address.url.origin) noteServerAddress(context, response);
      // Only the MCP server itself answers with a stream, and then only its status is wanted.
      const text = isEventStream(response) ? '' : await readText(response, MAX_BODY_BYTES);
      const { statusCode: status = 0, headersDistinct } = response;
      return new Response(BODILESS_STATUSES.includes(status) ? null : text, {
        status,
        headers: Object.entries(headersDistinct).map(([name, values = []]) => [name, values.join(', ')]),
      });
    } catch (cause) {
      if (isRefusal(cause)) throw cause;
      const reason = canceller.isStopped ? `${url.origin} gave no answer in time.` : messageOf(cause);
      throw new NoAnswerError(reason, { cause });
    } finally {
      clearTimeout(timer);
      stopWatching();
      pool.close();
    }
  };
}

/** A gateway in front of the server may want its headers on the metadata too. No other origin gets them. */
async function configuredFor(url: URL, { address }: Setup): Promise<HeaderMap> {
  if (url.origin !== address.url.origin) return DEFAULT_HEADERS;
  const { authorization: _, ...headers } = await address.headers();
  return headers;
}
