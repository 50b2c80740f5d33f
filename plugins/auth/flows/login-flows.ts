import { type LoginLink, PatchbayError } from '../../../src/plugin/index.js';
import { refuseConfig } from '../../shared/errors.js';
import type { AccountRecords } from '../tokens/account-records.js';
import { type Challenge, requestChallenge } from '../discovery/challenge.js';
import { beginCodeFlow, completeCodeFlow, logInByCode } from './code-flow.js';
import { logInByDevice } from './device-flow.js';
import { discover, type Discovery } from '../discovery/discover.js';
import { newDpopKey } from '../tokens/dpop.js';
import { assertSameIssuer, confirmIssuer } from './issuer-trust.js';
import { isOutage, isRefusal } from '../http/failures.js';
import { type Authority, type Grant, type GrantRequest, usable } from '../formats.js';
import { accessScopes, OFFLINE_ACCESS, unionOf } from '../scopes.js';
import { callbackParameters, PendingLogins } from './pending-logins.js';
import { loginRequired } from '../setup.js';
import { requestClientTokens } from '../tokens/token-endpoint.js';

/** A 401 or 403 that a refresh cannot fix. */
interface TokenRejection {
  readonly challenge: Challenge;
  readonly hadToken: boolean;
  readonly mayAsk: boolean;
  readonly isEnough: (grant: Grant | undefined) => boolean;
}

/** Obtains a grant that satisfies a challenge: from the store if another process has one, or else by the configured flow. */
export async function recover(records: AccountRecords, rejection: TokenRejection): Promise<Grant | undefined> {
  const { challenge, hadToken, mayAsk, isEnough } = rejection;
  const { setup, grants } = records;
  const cannotLogIn = setup.needsUser && !mayAsk;
  const found = await discover(setup, challenge, await records.readServer()).catch((error: unknown) => {
    if (hadToken || !cannotLogIn || !isOutage(error)) throw error;
    throw loginRequired(setup, `It needs a login, which is not on offer just now. ${error.message}`, error);
  });
  const { authority } = found;
  const id = records.grantId(authority);
  const adopt = (grant: Grant | undefined): Promise<Grant | undefined> =>
    records.writeServer(authority).then(() => grant);
  const stored = await grants.read(id);
  if (isEnough(stored) && records.trusts(authority)) return adopt(stored);
  if (cannotLogIn) {
    // Store the scopes that the next login must request.
    const wanted = await wantedScope(records, authority, challenge);
    const isKnown = stored ?? (await records.servers.read(records.serverId));
    if (authority.metadata && isKnown) await records.writeServer(authority, wanted);
    if (hadToken && stored && challenge.error !== 'insufficient_scope') await markIfExpired(records, id, stored);
    throw loginNeeded(records, authority, challenge);
  }

  const request = await requestFor(records, found, challenge);
  // The flow stops early if the user logs in elsewhere, such as in another process.
  const loggedIn = new AbortController();
  const stopWatching = grants.watch(
    id,
    () => void grants.read(id).then((grant) => isEnough(grant) && loggedIn.abort()),
  );
  try {
    return await runFlow(records, request, AbortSignal.any([setup.context.signal, loggedIn.signal]));
  } catch (error) {
    if (!loggedIn.signal.aborted) throw error;
    return await adopt(usable(await grants.read(id)));
  } finally {
    stopWatching();
  }
}

/** A refused token that has had its time and cannot be refreshed ends the login, as a refused refresh does. */
async function markIfExpired({ grants, setup }: AccountRecords, id: string, refused: Grant): Promise<void> {
  if (refused.isRefused || refused.refreshToken || Date.now() < (refused.renewAt ?? Infinity)) return;
  const mark = async (): Promise<void> => {
    const latest = await grants.read(id);
    if (latest?.accessToken === refused.accessToken) await grants.write(id, { ...latest, isRefused: true });
  };
  await grants.withLock(id, mark, setup.context.signal);
}

export async function logIn(records: AccountRecords): Promise<Grant> {
  return runFlow(records, await explicitRequest(records), records.setup.context.signal);
}

export async function beginLogin(records: AccountRecords): Promise<LoginLink> {
  const { context, redirectUri, loginTimeout, needsUser } = records.setup;
  if (!needsUser) refuseConfig("It uses the client's own credentials, not a login.");
  if (!redirectUri) refuseConfig('beginLogin() needs "oauth.redirectUri": the route of the callback.');
  const { url, request } = await beginCodeFlow(records, await explicitRequest(records), redirectUri);
  await new PendingLogins(context).add({ server: context.name, serverId: records.serverId, request }, loginTimeout);
  return { url };
}

export async function completeLogin(records: AccountRecords, callbackUrl: string | URL): Promise<Grant> {
  const callback = callbackParameters(callbackUrl);
  const { serverId, request } = await new PendingLogins(records.setup.context).take(callback);
  const isOwn = serverId === records.serverId || serverId === records.legacy.serverId;
  if (!isOwn) throw new Error('Its URL or client has changed since the login began.');
  assertSameIssuer(records.setup, request.authority, await records.readServer());
  return completeCodeFlow(records, request, callback);
}

function runFlow(records: AccountRecords, request: GrantRequest, signal: AbortSignal): Promise<Grant> {
  const { setup } = records;
  if (!setup.needsUser) return records.saveLogin(requestClientTokens(setup, request));
  const flow = setup.oauth.grant === 'device_code' ? logInByDevice : logInByCode;
  return flow(records, request, signal).catch((error: unknown) => {
    // An issuer that lists `offline_access` may not allow it to every client.
    const scope = accessScopes(request.scope);
    if (!isRefusal(error) || error.code !== 'invalid_scope' || scope === request.scope) throw error;
    return flow(records, { ...request, scope }, signal);
  });
}

/** The token request for a login that the application started, with no 401 before it. */
async function explicitRequest(records: AccountRecords): Promise<GrantRequest> {
  const challenge = await requestChallenge(records.setup);
  const found = await discover(records.setup, challenge ?? {}, await records.readServer());
  if (!challenge && !found.authority.metadata)
    refuseConfig('It does not ask for a login, and publishes no OAuth metadata.');
  return requestFor(records, found, challenge ?? {});
}

async function requestFor(records: AccountRecords, found: Discovery, challenge: Challenge): Promise<GrantRequest> {
  const { setup } = records;
  const { oauth, needsUser } = setup;
  const { authority } = found;
  const wanted = await wantedScope(records, authority, challenge);
  // Any scope takes the place of the issuer's default ones, so `offline_access` alone would give access to nothing.
  const scope = oauth.scope ? wanted : [wanted, found.scope].find(accessScopes);
  const canStayLoggedIn = scope && needsUser && authority.metadata?.scopes_supported?.includes(OFFLINE_ACCESS);
  const isConfirmed = await confirmIssuer(setup, authority, await records.grants.read(records.grantId(authority)));
  return {
    authority,
    isIssuerUnconfirmed: !isConfirmed,
    scope: canStayLoggedIn ? unionOf(scope, OFFLINE_ACCESS) : unionOf(scope),
    dpopKey: (oauth.dpop ?? found.requiresDpop) ? await newDpopKey() : undefined,
  };
}

/** The scopes of the last login, plus any that the server has required since. Throws if the issuer is not trusted. */
async function wantedScope(
  records: AccountRecords,
  authority: Authority,
  { scope }: Challenge,
): Promise<Grant['scope']> {
  const server = await records.readServer();
  assertSameIssuer(records.setup, authority, server);
  const old = await records.grants.read(records.grantId(authority));
  return unionOf(old?.scope, server?.wantedScope, records.setup.oauth.scope, scope);
}

function loginNeeded({ setup, failure }: AccountRecords, { metadata }: Authority, challenge: Challenge): PatchbayError {
  const need = challenge.error === 'insufficient_scope' ? `a login with the scope "${challenge.scope}"` : 'a login';
  const orKey = metadata ? '' : ', or an API key in its "headers"';
  const unread = failure ? ` The store may hold one, but cannot be read (${failure}).` : '';
  return loginRequired(setup, `It needs ${need}${orKey}.${unread}`);
}
