import type { FetchLike } from '@modelcontextprotocol/client';
import { isRecord, jsonOrNothing } from '../../../src/plugin/index.js';
import { excerptOf } from '../../http/failures.js';
import { isOutageStatus } from './failures.js';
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
    return Response.json(tokenError(status, members, excerpt), { status, headers });
  };
}

/** Many servers write `null` or `""` for a member that they mean to leave out. */
function membersIn(text: string): JsonObject | undefined {
  const value = jsonOrNothing(text);
  if (!isRecord(value)) return undefined;
  return Object.fromEntries(Object.entries(value).filter(([, member]) => member !== null && member !== ''));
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
function tokenError(status: number, members: JsonObject | undefined, excerpt: string): JsonObject {
  const error_description = `HTTP ${status}${excerpt && ` (${excerpt})`}`;
  const isOutage = isOutageStatus(status);
  if (!isOutage && typeof members?.error === 'string') return members;
  const isRefusal = members !== undefined && (status === 400 || status === 401);
  return { error: isRefusal ? 'invalid_grant' : 'temporarily_unavailable', error_description };
}
