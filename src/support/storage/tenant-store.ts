import { PatchbayError } from '../../contracts/errors.js';
import type { StorePlugin } from '../../contracts/store.js';
import { mapInBatches } from '../async/slices.js';

/** The quotes end the name, so no tenant's prefix is the start of another's. */
const prefixOf = (tenant: string): string => `tenant/${JSON.stringify(tenant)}/`;

/** The part of a store that one tenant sees. No tenant's name can reach into another's keys. */
export function storeOfTenant(store: StorePlugin, tenant: string): StorePlugin {
  const prefix = prefixOf(tenant);
  const setIfAbsent = store.setIfAbsent?.bind(store);
  const watch = store.watch?.bind(store);
  const expireAfter = store.expireAfter?.bind(store);
  const listKeys = store.listKeys?.bind(store);
  return {
    get: (key) => store.get(prefix + key),
    set: (key, ...rest) => store.set(prefix + key, ...rest),
    delete: (key) => store.delete(prefix + key),
    withLock: (key, work, signal) => store.withLock(prefix + key, work, signal),
    setIfAbsent: setIfAbsent && ((key, ...rest) => setIfAbsent(prefix + key, ...rest)),
    watch: watch && ((key, listener) => watch(prefix + key, listener)),
    expireAfter: expireAfter && ((key, ttlMs) => expireAfter(prefix + key, ttlMs)),
    listKeys: listKeys && (async (start) => (await listKeys(prefix + start)).map((key) => key.slice(prefix.length))),
  };
}

export function assertErasable(
  store: StorePlugin,
): asserts store is StorePlugin & Required<Pick<StorePlugin, 'listKeys'>> {
  if (store.listKeys) return;
  throw new PatchbayError('INVALID_CONFIG', "Cannot delete a tenant's records: the store has no listKeys(prefix).");
}

/** Makes the store list a tenant's unlisted records, by reading each key that `guess` derives from their values. */
export async function identifyUnlisted(
  store: StorePlugin,
  tenant: string,
  guess: (values: string[]) => Promise<string[]>,
): Promise<void> {
  const prefix = prefixOf(tenant);
  const values = await store.readUnlisted?.(prefix);
  if (values?.length) await mapInBatches(await guess(values), (key) => store.get(prefix + key));
}

/**
 * Deletes all that is stored for a tenant. Nothing may still be writing for it. `kept` lists the files from an earlier
 * release that were left because they could be another tenant's.
 */
export async function eraseTenant(store: StorePlugin, tenant: string): Promise<{ kept: string[] }> {
  assertErasable(store);
  const prefix = prefixOf(tenant);
  await mapInBatches(await store.listKeys(prefix), (key) => store.delete(key));
  return { kept: (await store.deleteUnlisted?.(prefix)) ?? [] };
}
