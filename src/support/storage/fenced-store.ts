import { PatchbayError } from '../../contracts/errors.js';
import type { StorePlugin, StoreWriteOptions } from '../../contracts/store.js';
import type { PluginLogger } from '../logging/loggers.js';
import { PurgeFence, type StoreContext } from './purge-fence.js';
import { storeOfTenant } from './tenant-store.js';
import { ignore } from '../async/waiting.js';

/**
 * A tenant's part of a store, for one manager. After the tenant is purged it reads as empty and ignores writes, so that
 * the manager cannot write back data that it still holds.
 */
export class FencedStore implements StorePlugin {
  readonly fence: PurgeFence;
  readonly withLock: StorePlugin['withLock'];
  readonly setIfAbsent: StorePlugin['setIfAbsent'];
  readonly watch: StorePlugin['watch'];
  readonly expireAfter: StorePlugin['expireAfter'];
  readonly listKeys: StorePlugin['listKeys'];
  readonly #store: StorePlugin;
  readonly #logger: PluginLogger;
  /** Writes that are not yet known to have come before any purge. */
  readonly #unconfirmed = new Set<{ key: string; value: string }>();

  constructor(context: StoreContext, tenant: string) {
    const store = storeOfTenant(context.store, tenant);
    this.fence = new PurgeFence(context, tenant);
    this.withLock = store.withLock.bind(store);
    this.setIfAbsent = store.setIfAbsent && ((...args) => this.#setIfAbsent(...args));
    this.watch = store.watch?.bind(store);
    this.expireAfter = store.expireAfter?.bind(store);
    this.listKeys = store.listKeys?.bind(store);
    this.#store = store;
    this.#logger = context.logger;
  }

  async get(key: string): Promise<string | undefined> {
    if (this.fence.isInDoubt || this.#unconfirmed.size > 0) await this.#confirm();
    if (this.fence.isPurged) return undefined;
    return this.#store.get(key).catch(this.#fail);
  }

  async set(key: string, value: string, ...options: [options?: StoreWriteOptions]): Promise<void> {
    if (await this.fence.check()) {
      this.#logger.warn('A record was not stored, because its tenant was purged after its manager was made.');
      return;
    }
    await this.#written(key, value, this.#store.set(key, value, ...options));
    await this.#confirm().catch(ignore);
  }

  async delete(key: string): Promise<void> {
    if (!(await this.fence.check())) await this.#store.delete(key).catch(this.#fail);
  }

  /** Its caller acts on the answer, and a purge may be why the key was absent. So it rejects unless that is ruled out. */
  async #setIfAbsent(...args: Parameters<NonNullable<StorePlugin['setIfAbsent']>>): Promise<boolean> {
    const [key, value] = args;
    const isWritten =
      !(await this.fence.check()) && (await this.#written(key, value, this.#store.setIfAbsent!(...args)));
    await this.#confirm();
    if (this.fence.isPurged) throw new PatchbayError('CLOSED', 'The tenant was purged after this manager was made.');
    return isWritten;
  }

  /** A write that fails may have reached the store all the same. */
  #written<T>(key: string, value: string, writing: Promise<T>): Promise<T> {
    return writing.catch(this.#fail).finally(() => this.#unconfirmed.add({ key, value }));
  }

  /** Checks for a purge, and deletes the writes that raced with it. */
  async #confirm(): Promise<void> {
    const writes = [...this.#unconfirmed];
    const isPurged = await this.fence.check();
    for (const write of writes) {
      if (isPurged && (await this.#store.get(write.key)) === write.value) await this.#store.delete(write.key);
      this.#unconfirmed.delete(write);
    }
  }

  readonly #fail = (error: unknown): never => {
    this.fence.noteFailure();
    throw error;
  };
}
