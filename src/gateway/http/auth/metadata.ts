import type { IncomingMessage, ServerResponse } from 'node:http';
import { sendJson } from '../response-writer.js';
import type { GatewayAuth } from './settings.js';

const WELL_KNOWN = '/.well-known/oauth-protected-resource';
const METHODS = 'GET, HEAD, OPTIONS';

/** The document is public, and a client in a web page must read it before it has a token. */
const CORS = { 'access-control-allow-origin': '*' };
const PREFLIGHT = { ...CORS, 'access-control-allow-methods': METHODS, 'access-control-allow-headers': '*' };

/** `app.use(path, …)` takes the path out of `url`, and Express and Nest keep the whole in `originalUrl`. */
export function pathOf({ originalUrl, url = '' }: IncomingMessage & { readonly originalUrl?: string }): string {
  return (originalUrl ?? url).split('?', 1)[0] ?? '';
}

export function asksForMetadata(request: IncomingMessage): boolean {
  return `${pathOf(request)}/`.startsWith(`${WELL_KNOWN}/`);
}

export function metadataUrlOf({ resource }: GatewayAuth): string {
  const { origin, pathname } = new URL(resource);
  return origin + WELL_KNOWN + (pathname === '/' ? '' : pathname);
}

/** Serves the protected resource metadata (RFC 9728), at its own URL and at the root one that clients fall back to. */
export function serveMetadata(auth: GatewayAuth, request: IncomingMessage, response: ServerResponse): void {
  const { issuer, resource, scopes } = auth;
  const [asked, own] = [pathOf(request).slice(WELL_KNOWN.length), new URL(resource).pathname].map((path) =>
    path.replace(/\/$/, ''),
  );
  if (asked !== '' && asked !== own) response.writeHead(404, CORS).end();
  else if (request.method === 'OPTIONS') response.writeHead(204, PREFLIGHT).end();
  else if (request.method !== 'GET' && request.method !== 'HEAD') response.writeHead(405, { allow: METHODS }).end();
  else {
    const metadata = {
      resource,
      authorization_servers: [issuer],
      ...(scopes?.length && { scopes_supported: scopes }),
      bearer_methods_supported: ['header'],
    };
    sendJson(response, 200, metadata, CORS);
  }
}
