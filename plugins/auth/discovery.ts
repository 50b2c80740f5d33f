import {
  discoverOAuthServerInfo,
  extractWWWAuthenticateParams,
  IssuerMismatchError,
  type OAuthClientProvider,
  selectResourceURL,
} from '@modelcontextprotocol/client';
import type { AuthorizedResponse } from '../../src/contracts/auth.js';
import type { Authority } from './formats.js';
import { oauthFetch } from './oauth-fetch.js';
import { repairingFetch } from './repairs.js';
import type { Setup } from './setup.js';

export type Challenge = ReturnType<typeof extractWWWAuthenticateParams>;

export interface Discovery {
  readonly authority: Authority;
  /** The scopes that the server lists. */
  readonly scope: string | undefined;
  readonly requiresDpop: boolean;
}

export const sameIssuer = (a: string, b: string): boolean => a.replace(/\/$/, '') === b.replace(/\/$/, '');

export function challengeOf({ headers }: AuthorizedResponse): Challenge {
  // The SDK looks only at the first scheme, where a server may offer Basic.
  const header = /(?:^|,)\s*((?:Bearer|DPoP) .*)/i.exec(headers['www-authenticate'] ?? '')?.[1] ?? '';
  return extractWWWAuthenticateParams(new Response(null, { headers: { 'www-authenticate': header } }));
}

/** Finds a server's authorization server, and checks that the metadata of each is its own. */
export async function discover(setup: Setup, { resourceMetadataUrl }: Challenge): Promise<Discovery> {
  const { url } = setup.address;
  const fetchFn = repairingFetch(setup, setup.context.signal);
  const found = await discoverOAuthServerInfo(url, {
    resourceMetadataUrl,
    fetchFn,
    skipIssuerMetadataValidation: true,
  });
  const { authorizationServerUrl, authorizationServerMetadata: metadata, resourceMetadata } = found;
  // Servers and configs often disagree by a last slash, for which the SDK's own checks would refuse them.
  if (metadata && !sameIssuer(metadata.issuer, authorizationServerUrl)) {
    throw new IssuerMismatchError('metadata', authorizationServerUrl, metadata.issuer);
  }
  await selectResourceURL(url.origin + url.pathname.replace(/\/?$/, '/'), {} as OAuthClientProvider, resourceMetadata);
  return {
    authority: { issuer: metadata?.issuer ?? authorizationServerUrl, metadata, resource: resourceMetadata?.resource },
    scope: resourceMetadata?.scopes_supported?.join(' ') || undefined,
    requiresDpop: resourceMetadata?.dpop_bound_access_tokens_required === true,
  };
}

/** Sends a request with no token, for what the server's refusal says. It gives nothing if there is no refusal. */
export async function provokeChallenge(setup: Setup): Promise<Challenge | undefined> {
  const ping = {
    method: 'POST',
    headers: { 'content-type': 'application/json', accept: 'application/json, text/event-stream' },
    body: JSON.stringify({ jsonrpc: '2.0', id: 0, method: 'ping' }),
  };
  const fetch = oauthFetch(setup, setup.context.signal);
  // An HTTP+SSE server may guard only its stream.
  for (const request of [ping, { headers: { accept: 'text/event-stream' } }]) {
    const { status, headers } = await fetch(setup.address.url, request);
    if (status === 401) return challengeOf({ headers: Object.fromEntries(headers) });
  }
  return undefined;
}
