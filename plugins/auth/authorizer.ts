import type { DpopSession } from '@modelcontextprotocol/client';
import {
  type AuthorizedRequest,
  type AuthorizedResponse,
  type Authorizer,
  PatchbayError,
} from '../../src/plugin/index.js';
import { HttpError } from '../http/failures.js';
import { type Challenge, challengeOf } from './discovery/challenge.js';
import type { Grant } from './formats.js';
import { includesScopes } from './scopes.js';
import { noteServerAddress } from './http/network-policy.js';
import type { ServerAccount } from './server-account.js';
import { loginRequired, type OAuthSetup } from './setup.js';

/** Limits each recovery step for one request, so that a server which rejects every token cannot cause a loop. */
const MAX_TRIES = { nonce: 2, renew: 2, acquire: 1, stepUp: 2 };

/** Each session remembers the last DPoP nonce that the server sent for its key. */
const dpopSessions = new WeakMap<Grant, Promise<DpopSession>>();

/** Sends each request with the account's token. After a 401 or 403 it tries a DPoP nonce, a refresh, and a login. */
export function authorizerFor(account: ServerAccount): Authorizer {
  return async (request, send) => {
    const left = { ...MAX_TRIES };
    const mayAsk = account.setup.isInteractive && !request.isBackground;
    for (let grant = await account.current(); ; ) {
      const dpop = grant?.dpopKey && (await sessionOf(grant, grant.dpopKey));
      const response = await (grant
        ? send(await headersFor(request, grant, dpop), `login ${grant.loggedInAt}`)
        : send({}));
      noteServerAddress(account.setup.context, response);
      const nonce = response.headers['dpop-nonce'];
      if (typeof nonce === 'string') dpop?.rememberNonce(request.url, nonce);
      if (response.statusCode !== 401 && response.statusCode !== 403) return response;

      const challenge = challengeOf(response);
      if (challenge.error === 'use_dpop_nonce' && dpop && left.nonce-- > 0) continue;
      if (challenge.error === 'insufficient_scope') {
        // Requesting scopes that were already requested would only return the same token.
        const isWider = !grant || !includesScopes(grant.scope, challenge.scope);
        if (!isWider || left.stepUp-- === 0) throw stillRefused(account.setup, response, challenge);
        grant = await account.acquire(grant, challenge, mayAsk);
      } else if (response.statusCode === 403) {
        return response;
      } else {
        const renewed = left.renew-- > 0 ? await account.renew(grant) : undefined;
        if (renewed && renewed.accessToken !== grant?.accessToken) grant = renewed;
        else if (left.acquire-- > 0) {
          grant = await account.acquire(grant, challenge, mayAsk);
          left.renew = Math.min(left.renew, 1);
        } else throw stillRefused(account.setup, response, challenge);
      }
    }
  };
}

function sessionOf(grant: Grant, key: NonNullable<Grant['dpopKey']>): Promise<DpopSession> {
  const session = dpopSessions.get(grant) ?? import('./tokens/dpop.js').then(({ dpopSession }) => dpopSession(key));
  dpopSessions.set(grant, session);
  return session;
}

async function headersFor(
  { method, url }: AuthorizedRequest,
  { accessToken }: Grant,
  dpop: DpopSession | undefined,
): Promise<Record<string, string>> {
  if (!dpop) return { authorization: `Bearer ${accessToken}` };
  return { authorization: `DPoP ${accessToken}`, dpop: await dpop.buildProof({ htm: method, htu: url, accessToken }) };
}

function stillRefused(setup: OAuthSetup, response: AuthorizedResponse, challenge: Challenge): PatchbayError {
  const { error, errorDescription, scope = '' } = challenge;
  const cause = new HttpError(response);
  const detail = errorDescription ? ` (${errorDescription})` : '';
  const problem =
    error === 'insufficient_scope'
      ? `It needs the scope "${scope}", which was not granted${detail}.`
      : `It refuses a token that was just issued${detail}.`;
  if (setup.needsUser) return loginRequired(setup, problem, cause);
  return new PatchbayError('AUTH_REQUIRED', `${problem} Check its "oauth" settings.`, { cause });
}
