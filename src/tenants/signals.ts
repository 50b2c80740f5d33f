import { randomUUID } from 'node:crypto';
import { messageOf } from '../contracts/errors.js';
import type { StorePlugin } from '../contracts/store.js';
import { hashOf, isRecord } from '../support/json/json.js';
import { KeyedQueue } from '../support/async/keyed-queue.js';
import { type PurgeFence, STORE_WAIT_MS, type StoreContext } from '../support/storage/purge-fence.js';
import { type RecordFormat, Records } from '../support/storage/records.js';
import { storeOfTenant } from '../support/storage/tenant-store.js';
import { backoffMs, delay, ignore, settledWithin } from '../support/async/waiting.js';

/** How long the records stay in the store after their last write. */
const TTL_MS = 15 * 60_000;
const RENEW_MS = TTL_MS / 3;
/** A purge whose replica dies keeps the tenant from opening for no longer than this. */
const PURGE_TTL_MS = 2 * 60_000;
/** How long a purge waits for a replica to close the tenant. A dead replica never does. */
export const CLOSE_WAIT_MS = 10_000;
const RELOAD_ID = 'latest';

interface PurgeRecord {
  /** Written by release 0.2.0 for a purge that has ended: the managers that have yet to close. */
  readonly late?: readonly string[];
}

const RELOADS: RecordFormat<string> = {
  kind: 'pool-reload',
  version: 1,
  isValid: (value) => typeof value === 'string',
};
const MANAGERS: RecordFormat<true> = { kind: 'pool-manager', version: 1, isValid: (value) => value === true };
const PURGES: RecordFormat<PurgeRecord> = {
  kind: 'pool-purge',
  version: 1,
  isValid: (value): value is PurgeRecord => isRecord(value) && Array.isArray(value.late ?? []),
};

interface SignalListener {
  /** Another replica may have sent a reload. `isNew` resolves to whether it has, and never rejects. */
  onSignal(isNew: Promise<boolean>): void;
  onPurge(): void;
}

export interface Membership {
  /** Resolves when the store has been read, or after `STORE_WAIT_MS`. */
  readonly joined: Promise<void>;
  /** Signals the other replicas only. It may overwrite one of their signals, so the caller must reload afterwards. */
  sendReload(): Promise<void>;
  /** Call this after the manager has closed. */
  leave(): Promise<void>;
}

/** How the replicas that share a store tell each other to reload or to close one tenant. */
export class TenantSignals {
  readonly #store: StorePlugin;
  readonly #reloads: Records<string>;
  /** One record for each open manager, which is how a purge knows whom to wait for. */
  readonly #managers: Records<true>;
  /** Outside the tenant's records, since it must outlast their deletion. */
  readonly #purges: Records<PurgeRecord>;
  readonly #purgeId: string;

  constructor(
    private readonly root: StoreContext,
    tenant: string,
  ) {
    const { store, logger } = root;
    this.#store = storeOfTenant(store, tenant);
    this.#reloads = new Records({ store: this.#store, logger }, RELOADS);
    this.#managers = new Records({ store: this.#store, logger }, MANAGERS);
    this.#purges = new Records({ store, logger }, PURGES);
    this.#purgeId = hashOf([tenant]);
  }

  /** Listens for signals on behalf of one open manager. `fence` detects a purge whose signal was missed. */
  join(listener: SignalListener, fence: PurgeFence): Membership {
    const id = randomUUID();
    const queue = new KeyedQueue<'purge' | 'reload'>();
    const canList = this.#store.listKeys !== undefined;
    let sender = randomUUID();
    let lastReload: string | undefined;
    let state: 'joining' | 'joined' | 'left' = 'joining';

    const readPurge = async (): Promise<void> => {
      if ((await fence.check()) || state === 'left') return;
      // A purge writes its record and then lists the managers. This does the reverse, so at least one sees the other.
      if (canList) await this.#managers.write(id, true, { ttlMs: TTL_MS }).catch(this.#logStoreError);
      const purge = await this.#purges.read(this.#purgeId);
      if (purge && (purge.late?.includes(id) ?? true)) listener.onPurge();
    };
    const readReload = async (): Promise<boolean> => {
      const reload = await this.#reloads.read(RELOAD_ID);
      const isNew = reload !== undefined && reload !== lastReload && !reload.startsWith(sender);
      lastReload = reload;
      return isNew && state === 'joined';
    };
    const syncPurge = (): Promise<void> => queue.run('purge', readPurge).catch(this.#logStoreError);
    const syncReload = (): Promise<boolean> => queue.run('reload', readReload).catch(this.#logStoreError).then(Boolean);
    const stops = [
      this.#store.watch?.(this.#reloads.keyOf(RELOAD_ID), () => listener.onSignal(syncReload())),
      this.root.store.watch?.(this.#purges.keyOf(this.#purgeId), () => void syncPurge()),
      fence.onPurge(() => listener.onPurge()),
    ];
    const renew = (): void => {
      void syncPurge();
      listener.onSignal(syncReload());
    };
    const timer = setInterval(renew, RENEW_MS).unref();
    return {
      joined: settledWithin(Promise.all([syncPurge(), syncReload()]), STORE_WAIT_MS).then(() => {
        if (state === 'joining') state = 'joined';
      }),
      sendReload: () =>
        this.sendReload(sender).catch((error: unknown) => {
          // The failed write may still land after this manager's own reload, so it must then count as another sender's.
          sender = randomUUID();
          throw error;
        }),
      leave: async () => {
        state = 'left';
        clearInterval(timer);
        for (const stop of stops) stop?.();
        if (!canList) return;
        const deletion = queue.run('purge', () => this.#managers.delete(id));
        await settledWithin(deletion, STORE_WAIT_MS);
      },
    };
  }

  async sendReload(sender = ''): Promise<void> {
    await this.#reloads.write(RELOAD_ID, sender + randomUUID(), { ttlMs: TTL_MS });
  }

  /** Makes every replica close the tenant, and runs `work` while none can open it. */
  whileClosed(work: () => Promise<void>): Promise<void> {
    return this.#purges.withLock(this.#purgeId, async () => {
      const reopen = (): Promise<void> => this.#purges.delete(this.#purgeId);
      try {
        await this.#purges.write(this.#purgeId, {}, { ttlMs: PURGE_TTL_MS });
        await this.#awaitManagers();
        await work();
      } catch (error) {
        await reopen().catch(ignore);
        throw error;
      }
      await reopen();
    });
  }

  async #awaitManagers(): Promise<void> {
    const deadline = performance.now() + CLOSE_WAIT_MS;
    let open = (await this.#managers.ids()) ?? [];
    for (let round = 1; open.length > 0 && performance.now() < deadline; round++) {
      await delay(backoffMs(round, 10, 250));
      const records = await Promise.all(open.map((id) => this.#managers.read(id)));
      open = open.filter((_, index) => records[index]);
    }
    if (open.length > 0) {
      this.root.logger.warn(
        `A purge goes on without ${open.length} of the replicas that had the tenant open. One that is alive closes it when it reaches the store again.`,
      );
    }
  }

  /** Logged at debug level: each open tenant would repeat a warning, and other code already reports the outage. */
  readonly #logStoreError = (error: unknown): void => {
    this.root.logger.debug(`The pool cannot reach the other replicas for now: ${messageOf(error)}`);
  };
}
