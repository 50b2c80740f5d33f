import type { IncomingMessage } from 'node:http';

const MAX_REDIRECTS = 5;

/** A WebSocket opens with an HTTP request, and shares that origin. */
export const asHttp = (url: URL): URL => (url.protocol.startsWith('ws') ? new URL(`http${url.href.slice(2)}`) : url);

/** Calls `send` for each URL in turn. As with `fetch`, the response's `url` is the one that answered. */
export async function followRedirects(
  first: URL,
  method: string,
  send: (url: URL) => Promise<IncomingMessage>,
): Promise<IncomingMessage> {
  for (let url = first, redirects = 0; ; redirects++) {
    const response = await send(url);
    const next = redirects < MAX_REDIRECTS && redirectTarget(url, method, response);
    response.url = url.href;
    if (!next) return response;
    response.resume();
    url = next;
  }
}

/**
 * A redirect's target, if it may be followed. The request keeps its method and credentials, so the target must have the
 * same origin, or be the HTTPS form of an HTTP origin on the default port.
 */
function redirectTarget(from: URL, method: string, response: IncomingMessage): URL | undefined {
  const { statusCode = 0 } = response;
  const keepsMethod =
    statusCode === 307 || statusCode === 308 || (method === 'GET' && [301, 302, 303].includes(statusCode));
  const location = keepsMethod ? response.headers.location : undefined;
  const to = location ? URL.parse(location, from.href) : null;
  if (!to || to.username || to.password || !/^(http|ws)s?:$/.test(to.protocol)) return undefined;
  to.hash = '';
  const { origin, port, hostname } = asHttp(from);
  const allowed = port ? [origin] : [origin, `https://${hostname}`];
  return allowed.includes(asHttp(to).origin) ? to : undefined;
}
