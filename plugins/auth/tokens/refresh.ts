import { setTimeout as sleep } from 'node:timers/promises';
import type { OAuthError } from '@modelcontextprotocol/client';
import type { AccountRecords } from './account-records.js';
import { blamesClient, blamesResource, isRefusal, UNEXPLAINED } from '../http/failures.js';
import { type Grant, replaces, usable } from '../formats.js';
import { accessScopes, includesScopes } from '../scopes.js';
import { addSecretsOf, type OAuthSetup } from '../setup.js';
import { requestClientTokens, requestTokens, resourceParameter } from './token-endpoint.js';
import { SAVE_RETRY_MS } from './token-store.js';

/** After `invalid_grant`, how long to wait for another process to save the tokens of its own refresh. */
const SUCCESSOR_WAIT_MS = 6 * SAVE_RETRY_MS;
const SUCCESSOR_POLL_MS = 100;
/** The codes with which an issuer refuses the refresh token itself. */
const TOKEN_REFUSALS = ['invalid_grant', UNEXPLAINED.issuer];

/** Refreshes under the store's lock. A process that gets the lock later finds the new tokens and uses those. */
export function refreshGrant(records: AccountRecords, old: Grant): Promise<Grant | undefined> {
  const { setup, grants } = records;
  const { signal, logger } = setup.context;
  const id = records.grantId(old.authority);
  const refresh = async (): Promise<Grant | undefined> => {
    const stored = usable(await grants.read(id));
    if (!stored || (replaces(stored, old) && Date.now() < (stored.renewAt ?? Infinity))) return stored;
    if (!stored.refreshToken && setup.needsUser) return stored;
    signal.throwIfAborted();
    try {
      const tokens = await (stored.refreshToken ? exchange(setup, stored) : requestClientTokens(setup, stored));
      const grant = {
        ...tokens,
        refreshToken: tokens.refreshToken ?? stored.refreshToken,
        grantedScope: tokens.grantedScope ?? stored.grantedScope,
        loggedInAt: stored.loggedInAt,
        refreshCount: (stored.refreshCount ?? 0) + 1,
      };
      await grants.write(id, grant);
      return grant;
    } catch (error) {
      if (!isRefusal(error)) throw error;
      logger.debug(`The refresh was refused: ${error.code}.`);
      return afterRefusal(records, stored, error);
    }
  };
  return records.state.track(grants.withLock(id, refresh, signal));
}

/** Some providers, such as Entra, refuse `resource` in a refresh or need `scope` there. They get one retry that way. */
async function exchange(setup: OAuthSetup, grant: Grant): Promise<Grant> {
  const fields = { grant_type: 'refresh_token', refresh_token: grant.refreshToken };
  const scope = grant.grantedScope ?? grant.scope;
  addSecretsOf(setup, grant);
  if (!grant.refreshesByScope) {
    try {
      return await withOldScopes(setup, grant, await requestTokens(setup, grant, fields));
    } catch (error) {
      if (!isRefusal(error) || !(scope ?? resourceParameter(setup, grant.authority))) throw error;
      // Earlier releases logged in with no `resource` where there was no resource metadata.
      const isResourceNew = grant.loggedInAt === undefined && grant.authority.resource === undefined;
      const isAboutCredentials = [...TOKEN_REFUSALS, 'invalid_client'].includes(error.code) && !blamesResource(error);
      if (isAboutCredentials && !isResourceNew) throw error;
    }
  }
  return { ...(await requestTokens(setup, grant, { ...fields, resource: undefined, scope })), refreshesByScope: true };
}

/** A refresh that names no scopes should keep them, but Entra may grant another API's. Those are then asked for by name. */
async function withOldScopes(setup: OAuthSetup, old: Grant, renewed: Grant): Promise<Grant> {
  const scope = old.grantedScope ?? old.scope;
  if (includesScopes(renewed.grantedScope ?? scope, accessScopes(scope))) return renewed;
  const refreshToken = renewed.refreshToken ?? old.refreshToken;
  const fields = { grant_type: 'refresh_token', refresh_token: refreshToken, scope };
  // The first answer has replaced the old refresh token, so it is kept whatever becomes of this request.
  return requestTokens(setup, { ...renewed, scope: old.scope }, fields).then(
    (tokens) => ({ ...tokens, refreshToken: tokens.refreshToken ?? refreshToken }),
    () => renewed,
  );
}

/** Returns the tokens that another process has saved meanwhile, or else marks the grant as refused. */
async function afterRefusal(records: AccountRecords, failed: Grant, error: OAuthError): Promise<Grant | undefined> {
  const { grants, registrations, setup } = records;
  const id = records.grantId(failed.authority);
  // Another process may have spent the token while the store was down, and be about to save the new one.
  const waitUntil = performance.now() + (TOKEN_REFUSALS.includes(error.code) ? SUCCESSOR_WAIT_MS : 0);
  let latest = await grants.read(id);
  while (latest && !replaces(latest, failed) && performance.now() < waitUntil) {
    await sleep(SUCCESSOR_POLL_MS, undefined, { signal: setup.context.signal });
    latest = await grants.read(id);
  }
  if (!latest || replaces(latest, failed)) return latest;
  // A wrong client secret in the config does not make the tokens invalid, and other processes may be using them.
  if (blamesClient(error) && !failed.client) return undefined;
  // Nor does an answer that may have come from a proxy while the issuer was being deployed.
  if (error.code === UNEXPLAINED.unknown) return undefined;
  await grants.write(id, { refreshCount: 0, ...failed, refreshToken: undefined, isRefused: true });
  // An issuer may purge a client together with its tokens, and would report that only in the browser.
  await registrations.write(records.registrationId(failed.authority), undefined);
  return undefined;
}
