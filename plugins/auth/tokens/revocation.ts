import { PatchbayError, Records, type ConnectionContext } from '../../../src/plugin/index.js';
import { tryOrNothing } from '../../shared/errors.js';
import { AccountRecords } from './account-records.js';
import type { StoreState } from './store-state.js';
import { type Grant, GRANTS } from '../formats.js';
import { describe, isRefusal } from '../http/failures.js';
import { type HttpConfig, type OAuthSetup, setupFor } from '../setup.js';
import { formOf, postAsClient } from './token-endpoint.js';
import { TokenStore } from './token-store.js';

const REVOKE_TIMEOUT_MS = 5000;
const STORE_IS_DOWN = 'The store is down, so it may still hold the tokens. Try again.';

/** Deletes a server's tokens and its dynamic client, and revokes the tokens. */
export async function logOut(records: AccountRecords): Promise<void> {
  const { setup, registrations, servers } = records;
  const server = await records.readServer();
  if (server) records.state.ownChanges.set(setup.context.name, null);
  const grant = server && (await records.grants.take(records.grantId(server)));
  // Record the logout even if no login is stored: another process may hold one that it has not saved yet.
  await records.saveLogout(grant);
  const legacy = await records.legacy.take();
  if (server) {
    await registrations.write(records.registrationId(server), undefined);
    // If the tokens could not be deleted, keep this record so that the next logout finds them.
    if (!records.grants.failure) await servers.write(records.serverId, undefined);
  }
  for (const taken of [grant, legacy]) if (taken) await revoke(setup, taken);
  if (records.failure ?? records.logouts.failure) throw new PatchbayError('CONNECT_FAILED', STORE_IS_DOWN);
}

/** Deletes and revokes every grant in a store. `configs` supply client secrets and keys, which are never stored. */
export async function revokeAll(
  context: ConnectionContext,
  state: StoreState,
  configs: readonly HttpConfig[],
): Promise<void> {
  // An invalid config has no usable secret. Its grants are still found by listing the store.
  const setups = configs.flatMap((config) => tryOrNothing(() => setupFor(config, context, {})) ?? []);
  // A state folder cannot list the records of release 0.1.0, so they are found by their configs.
  const legacySetups = new Map<string, OAuthSetup>();
  for (const setup of setups) {
    const records = new AccountRecords(setup, state);
    const server = await records.legacy.readServer();
    if (server && records.trusts(server)) legacySetups.set(records.legacy.grantId(server), setup);
  }
  const setupOf = (id: string, { entry: name, authority }: Grant): OAuthSetup | undefined => {
    if (name === undefined) return legacySetups.get(id);
    return setups.find((setup) => {
      const records = new AccountRecords({ ...setup, context: { ...context, name } }, state);
      return records.grantId(authority) === id && records.trusts(authority);
    });
  };
  const listed = (await new Records(context, GRANTS).ids()) ?? [];
  const removals = [...new Set([...listed, ...legacySetups.keys()])].map(async (id) => {
    const grants = new TokenStore(context, GRANTS, state.cache);
    const grant = await grants.take(id);
    if (grant) await revoke(setupOf(id, grant) ?? setupOfGrant(grant, context), grant);
    return grants.failure;
  });
  if ((await Promise.all(removals)).some(Boolean)) throw new PatchbayError('CONNECT_FAILED', STORE_IS_DOWN);
}

function setupOfGrant({ authority, clientId, pinnedIssuer: issuer }: Grant, context: ConnectionContext): OAuthSetup {
  const url = authority.resource ?? authority.issuer;
  return setupFor({ type: 'http', url, oauth: { clientId, issuer } }, context, {});
}

/** Revokes a grant's token (RFC 7009), if the issuer has an endpoint for that. A failure is only logged. */
async function revoke(setup: OAuthSetup, grant: Grant): Promise<void> {
  const { authority, refreshToken, accessToken } = grant;
  const endpoint = authority.metadata?.revocation_endpoint;
  if (typeof endpoint !== 'string') return;
  const form = formOf({
    token: refreshToken ?? accessToken,
    token_type_hint: refreshToken ? 'refresh_token' : 'access_token',
  });
  const signal = AbortSignal.timeout(REVOKE_TIMEOUT_MS);
  const post = (): Promise<unknown> => postAsClient(setup, grant, { endpoint, form, signal });
  try {
    await post().catch((error: unknown) => {
      if (!isRefusal(error) || error.code !== 'invalid_request' || grant.authMethod === 'post') throw error;
      // The Python SDK needs this field even from a client that has no secret, or sends it in the header.
      form.set('client_secret', '');
      return post();
    });
  } catch (error) {
    setup.context.logger.warn(
      `The tokens are deleted, but ${authority.issuer} did not revoke them: ${describe(setup, error)}`,
    );
  }
}
