import type { FetchLike } from '@modelcontextprotocol/client';
import { messageOf, onAbort } from '../../../src/plugin/index.js';
import { defaultHeaders, type HeaderMap } from '../../http/address.js';
import { isEventStream, readText } from '../../http/bodies.js';
import { isRefusal } from '../../http/failures.js';
import { HttpPool, RequestCanceller } from '../../http/http-pool.js';
import type { Authority } from '../formats.js';
import { noteServerAddress, NetworkPolicy } from './network-policy.js';
import { isLoopback, type OAuthSetup } from '../setup.js';

const REQUEST_TIMEOUT_MS = 30_000;
const MAX_BODY_BYTES = 1024 * 1024;
const BODILESS_STATUSES = [204, 205, 304];

/** A network failure. It is a `TypeError`, as from `fetch`, since the SDK treats any other error as "not published". */
export class NoAnswerError extends TypeError {}

/** The server chooses these URLs, so plain HTTP is allowed only to its own origin or to loopback. */
function assertSecure(url: URL, { address }: OAuthSetup): void {
  const isNear = isLoopback(url) || url.origin === address.url.origin;
  if (url.protocol === 'https:' || (url.protocol === 'http:' && isNear)) return;
  throw new TypeError(`The server names ${url.protocol}//${url.host} for OAuth, which needs HTTPS.`);
}

/** Rejects unless `url` is safe to open. The system would pass another scheme to any program registered for it. */
export async function checkLoginPage(url: URL, setup: OAuthSetup, authority: Authority): Promise<void> {
  assertSecure(url, setup);
  await new NetworkPolicy(setup, authority).checkPage(url);
}

/** The `fetch` for URLs supplied by the server or, with `authority`, by its authorization server. */
export function oauthFetch(setup: OAuthSetup, signal?: AbortSignal, authority?: Authority): FetchLike {
  return fetchWithin(new NetworkPolicy(setup, authority), setup, signal);
}

/** The `fetch` for an `assertion` function, whose URLs are the user's own choice. */
export function assertionFetch(setup: OAuthSetup): FetchLike {
  return fetchWithin(undefined, setup, setup.context.signal);
}

/** Each request uses a new socket, so a single-use token is never lost to a stale keep-alive connection. */
function fetchWithin(policy: NetworkPolicy | undefined, setup: OAuthSetup, signal: AbortSignal | undefined): FetchLike {
  const { context } = setup;
  return async (target, init = {}) => {
    const url = new URL(target);
    const { method = 'GET' } = init;
    assertSecure(url, setup);
    const headers = { ...(await configuredFor(url, setup)), ...Object.fromEntries(new Headers(init.headers)) };
    const body = (init.body as string | URLSearchParams | undefined)?.toString();
    const pool = new HttpPool(context.secrets, policy ? await policy.guardFor(url) : context.guard);
    const canceller = new RequestCanceller();
    const timer = setTimeout(() => canceller.stop(), REQUEST_TIMEOUT_MS);
    const stopWatching = onAbort(signal, () => canceller.stop());
    try {
      const response = await pool.request(url, { method, headers, body, canceller, isRepeatable: false });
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

/** The config's headers go to the server's own origin only, where a proxy may require them for the metadata too. */
async function configuredFor(url: URL, { address, context }: OAuthSetup): Promise<HeaderMap> {
  if (url.origin !== address.url.origin) return defaultHeaders(context.clientInfo);
  const { authorization: _, ...headers } = await address.headers();
  return headers;
}
