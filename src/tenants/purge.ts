import { type Composed, contextOf } from '../container/create.js';
import type { ServerConfigs } from '../contracts/config.js';
import { recordPurge } from '../support/storage/purge-fence.js';
import { eraseTenant, identifyUnlisted } from '../support/storage/tenant-store.js';
import { ignore } from '../support/async/waiting.js';
import { type NamedServer, possibleKeys } from './legacy-keys.js';

export interface PurgeSettings {
  /** A new manager of the tenant, which this closes. */
  readonly composed: Composed;
  /** The manager of the shared servers, whose store is the whole one. */
  readonly shared: Composed;
  readonly own: ServerConfigs;
  readonly sharedServers: ServerConfigs;
  /** Makes a manager of the tenant that has no guard. */
  readonly composeUnguarded: () => Composed;
}

/** Revokes a tenant's tokens and deletes its records. It must be closed everywhere. No server is connected. */
export async function purgeRecords(tenant: string, settings: PurgeSettings): Promise<void> {
  const { composed, shared, own } = settings;
  const { store, logger } = shared;
  try {
    await registerLazily(composed, own);
    await identifyUnlisted(store, tenant, async (values) => possibleKeys(values, await readKnownRecords(settings)));
    await revokeTokens(composed);
  } finally {
    await composed.manager.close();
  }
  // Before the deletion, so that a write either comes in time to be deleted or sees this.
  await recordPurge(shared, tenant);
  const { kept } = await eraseTenant(store, tenant);
  // Again, for a manager that opened meanwhile on a slow store, and may have read the records before they went.
  await recordPurge(shared, tenant);
  if (kept.length === 0) return;
  logger.warn(`A purge kept files of an earlier release that may be another tenant's. Check them:\n${kept.join('\n')}`);
}

async function registerLazily({ startup }: Composed, configs: ServerConfigs): Promise<void> {
  const lazy = Object.entries(configs).map(([name, config]) => [name, { ...config, lazy: true, disabled: false }]);
  await startup.apply(Object.fromEntries(lazy) as ServerConfigs, {});
}

/** Reads the approvals of the cached tools, whose stored names may be redacted. Gives every server of the tenant. */
async function readKnownRecords(settings: PurgeSettings): Promise<NamedServer[]> {
  const { composed, shared, own, sharedServers } = settings;
  const withShared = settings.composeUnguarded();
  try {
    await registerLazily(withShared, sharedServers);
    composed.startup.share(
      shared.startup,
      (name) => !Object.hasOwn(own, name) && !!shared.servers.find(name)?.isListed,
    );
    await composed.manager.approvals.list().catch(ignore);
    return [composed, withShared].flatMap(({ servers }) => servers.entries.map(({ connection }) => connection.server));
  } finally {
    await withShared.manager.close();
  }
}

async function revokeTokens(composed: Composed): Promise<void> {
  const { servers, auth } = composed;
  const own = servers.entries.filter(({ isShared }) => !isShared);
  const traits = await Promise.all(own.map(({ connection }) => connection.traits().catch(ignore)));
  const configs = traits.flatMap((found) => found?.login ?? []);
  const end = new AbortController();
  try {
    await auth.revokeAll?.(contextOf(composed, '(purge)', end.signal), configs);
  } finally {
    end.abort();
  }
}
