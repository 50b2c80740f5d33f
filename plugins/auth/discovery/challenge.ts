import type { AuthorizedResponse } from '../../../src/plugin/index.js';
import { oauthFetch } from '../http/oauth-fetch.js';
import type { OAuthSetup } from '../setup.js';

export interface Challenge {
  readonly resourceMetadataUrl?: URL;
  readonly scope?: string;
  readonly error?: string;
  readonly errorDescription?: string;
}

/** A scheme, or a parameter with its quoted or bare value (RFC 9110, 11.2). */
const SCHEME_OR_PARAMETER = /([^\s,="]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?/g;
const OTHER_SCHEMES = new Set(['basic', 'digest', 'negotiate', 'ntlm']);

export function challengeOf({ headers }: AuthorizedResponse): Challenge {
  const parameters = new Map<string, string>();
  let isOAuth = false;
  for (const [, word = '', quoted, bare] of (headers['www-authenticate'] ?? '').matchAll(SCHEME_OR_PARAMETER)) {
    const name = word.toLowerCase();
    const value = quoted?.replace(/\\(.)/g, '$1') ?? bare;
    // An unknown word is treated as the rest of a value that should have been quoted.
    if (value === undefined) isOAuth = name === 'bearer' || name === 'dpop' || (isOAuth && !OTHER_SCHEMES.has(name));
    else if (isOAuth && value && !parameters.has(name)) parameters.set(name, value);
  }
  return {
    resourceMetadataUrl: URL.parse(parameters.get('resource_metadata') ?? '') ?? undefined,
    scope: parameters.get('scope'),
    error: parameters.get('error'),
    errorDescription: parameters.get('error_description'),
  };
}

/** Sends a request with no token, and returns the challenge of the 401, or `undefined` if there is none. */
export async function requestChallenge(setup: OAuthSetup): Promise<Challenge | undefined> {
  const ping = {
    method: 'POST',
    headers: { 'content-type': 'application/json', accept: 'application/json, text/event-stream' },
    body: JSON.stringify({ jsonrpc: '2.0', id: 0, method: 'ping' }),
  };
  const fetch = oauthFetch(setup, setup.context.signal);
  // An HTTP+SSE server may require a token only for its stream.
  for (const request of [ping, { headers: { accept: 'text/event-stream' } }]) {
    const { status, headers } = await fetch(setup.address.url, request);
    if (status === 401) return challengeOf({ headers: Object.fromEntries(headers) });
  }
  return undefined;
}
