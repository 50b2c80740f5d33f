import type { PoolRole } from '../connection/server-context.js';
import { compose } from '../container/create.js';
import type { ServerConfigs } from '../contracts/config.js';
import type { ClientManagerOptions } from '../contracts/options.js';
import { recordPurge } from '../support/storage/purge-fence.js';
import { eraseTenant, identifyUnlisted } from '../support/storage/tenant-store.js';
import { ignore } from '../support/async/waiting.js';
import { type NamedServer, possibleKeys } from './legacy-keys.js';
import { BorrowingManager, type SharedServers } from './shared-servers.js';

interface PurgeSettings {
  readonly options: ClientManagerOptions;
  readonly role: PoolRole | undefined;
  readonly shared: SharedServers;
  readonly sharedConfigs: ServerConfigs;
  readonly ownConfigs: ServerConfigs;
}

/** Revokes a tenant's tokens and deletes its records. The tenant must be closed on every replica. */
export async function purgeRecords(tenant: string, settings: PurgeSettings): Promise<void> {
  const { shared } = settings;
  const own = compose(BorrowingManager, settings.options, settings.role);
  try {
    await registerLazily(own, settings.ownConfigs);
    await identifyUnlisted(shared.store, tenant, async (values) =>
      possibleKeys(values, await allServers(own, settings)),
    );
    await own.logins.revokeAll();
  } finally {
    await own.manager.close();
  }
  // Recorded before the deletion, so that a concurrent write is either deleted or sees the purge.
  await recordPurge(shared, tenant);
  const { kept } = await eraseTenant(shared.store, tenant);
  // Recorded again for a manager that opened meanwhile on a slow store, and may have read the old records.
  await recordPurge(shared, tenant);
  if (kept.length === 0) return;
  shared.logger.warn(
    `A purge kept files of an earlier release that may be another tenant's. Check them:\n${kept.join('\n')}`,
  );
}

/** The tenant's own and shared servers. It also reads the approvals of cached tools, whose stored names may be redacted. */
async function allServers(own: BorrowingManager, settings: PurgeSettings): Promise<NamedServer[]> {
  const { options, shared, sharedConfigs, ownConfigs } = settings;
  // The guard would refuse the shared servers' configs.
  const unguarded = compose(BorrowingManager, options);
  try {
    await registerLazily(unguarded, sharedConfigs);
    shared.lendTo(own.startup, (name) => !Object.hasOwn(ownConfigs, name) && shared.isListed(name));
    await own.manager.approvals.list().catch(ignore);
    return [...own.servers.entries, ...unguarded.servers.entries].map(({ connection }) => connection.server);
  } finally {
    await unguarded.manager.close();
  }
}

/** Connects no server. The manager is only used to find and revoke what the tenant has stored. */
function registerLazily({ startup }: BorrowingManager, configs: ServerConfigs): Promise<void> {
  const lazy = Object.entries(configs).map(([name, config]) => [name, { ...config, lazy: true, disabled: false }]);
  return startup.apply(Object.fromEntries(lazy) as ServerConfigs, {});
}
