import type { FetchLike } from '@modelcontextprotocol/client';
import { isRecord, jsonOrNothing } from '../../../src/plugin/index.js';
import { excerptOf } from '../../http/failures.js';
import { isOutageStatus, UNEXPLAINED } from './failures.js';
import type { Authority, JsonObject } from '../formats.js';
import { oauthFetch } from './oauth-fetch.js';
import type { OAuthSetup } from '../setup.js';

/** A `fetch` that repairs responses for the SDK, which rejects a whole response for one null or missing member. */
export function lenientFetch(setup: OAuthSetup, authority: Authority, signal?: AbortSignal): FetchLike {
  const fetch = oauthFetch(setup, signal, authority);
  return async (url, init) => {
    const response = await fetch(url, init);
    const { ok, status, headers } = response;
    const text = await response.clone().text();
    const members = membersIn(text);
    if (ok && members) return Response.json(withDefaults(members), { status, headers });
    const isTokenFailure = status >= 400 && init?.body instanceof URLSearchParams;
    if (!isTokenFailure) return response;
    const excerpt = excerptOf(setup.context.secrets.redact(text));
    return Response.json(tokenError(status, text, excerpt), { status, headers });
  };
}

/** Many servers write `null` or `""` for a member that they mean to leave out. */
function membersIn(text: string): JsonObject | undefined {
  const value = jsonOrNothing(text) ?? formIn(text);
  if (!isRecord(value)) return undefined;
  // Slack nests a user's tokens.
  const members = !value.access_token && isRecord(value.authed_user) ? { ...value, ...value.authed_user } : value;
  return Object.fromEntries(Object.entries(members).filter(([, member]) => member !== null && member !== ''));
}

/** Issuers that follow a draft of OAuth 2.0 answer with a form, under any content type. */
function formIn(text: string): JsonObject | undefined {
  const isForm = /^\S+$/.test(text.trim()) && /^(\w+=[^&]*&)*(access_token|device_code|error)=/.test(text);
  return isForm ? Object.fromEntries(new URLSearchParams(text.trim())) : undefined;
}

function withDefaults(members: JsonObject): JsonObject {
  const { access_token, client_id, scope } = members;
  return {
    ...(access_token !== undefined && { token_type: 'Bearer' }),
    ...(client_id !== undefined && { redirect_uris: [] }),
    ...members,
    ...(Array.isArray(scope) && { scope: scope.join(' ') }),
  };
}

/** The HTTP status decides whether a failure is temporary, whatever its code. Tokens are kept if it is. */
function tokenError(status: number, text: string, excerpt: string): JsonObject {
  const error_description = `HTTP ${status}${excerpt && ` (${excerpt})`}`;
  // Such a page is a gateway's or a firewall's, which would stop a new login too.
  const isBlocked = [401, 403, 407].includes(status) && text.trimStart().startsWith('<');
  if (isOutageStatus(status) || isBlocked) return { error: 'temporarily_unavailable', error_description };
  const members = membersIn(text);
  if (typeof members?.error === 'string') return members;
  // An API gateway answers 403 or 404 in JSON too.
  const isIssuers = [400, 401, 422].includes(status) && jsonOrNothing(text) !== undefined;
  return { error: isIssuers ? UNEXPLAINED.issuer : UNEXPLAINED.unknown, error_description };
}
