import { type Composed, contextOf } from '../container/create.js';
import type { ServerConfigs } from '../contracts/config.js';
import { eraseTenant } from '../support/tenant-store.js';
import { ignore } from '../support/waiting.js';

export interface PurgeSettings {
  /** A new manager of the tenant, which this closes. */
  readonly composed: Composed;
  /** The manager of the shared servers, whose store is the whole one. */
  readonly shared: Composed;
  readonly own: ServerConfigs;
}

/** Revokes a tenant's tokens and deletes its records. It must be closed everywhere. No server is connected. */
export async function purgeRecords(tenant: string, { composed, shared, own }: PurgeSettings): Promise<void> {
  const { manager, startup } = composed;
  try {
    // A state folder can tell whose a record of release 0.1.0 is once it has been read, so these are read first.
    startup.share(shared.startup, (name) => !Object.hasOwn(own, name) && !!shared.servers.find(name)?.isListed);
    await startup.apply(
      Object.fromEntries(Object.entries(own).map(([name, config]) => [name, { ...config, lazy: true }])),
      {},
    );
    await manager.approvals.list().catch(ignore);
    await revokeTokens(composed);
  } finally {
    await manager.close();
  }
  const { store, logger } = shared.environment;
  const { kept } = await eraseTenant(store, tenant);
  if (kept.length === 0) return;
  logger.warn(`A purge kept files of an earlier release that may be another tenant's. Check them:\n${kept.join('\n')}`);
}

async function revokeTokens(composed: Composed): Promise<void> {
  const { servers, environment } = composed;
  const own = servers.entries.filter(({ isShared }) => !isShared);
  const traits = await Promise.all(own.map(({ connection }) => connection.traits().catch(ignore)));
  const configs = traits.flatMap((found) => found?.login ?? []);
  const end = new AbortController();
  try {
    await environment.auth.revokeAll?.(contextOf(composed, '(purge)', end.signal), configs);
  } finally {
    end.abort();
  }
}
