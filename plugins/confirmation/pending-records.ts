import { isRecord, type PluginLogger, Records, type StorePlugin } from '../../src/plugin/index.js';
import { ignore } from '../shared/errors.js';

/** How often an owner writes its heartbeat, and how often other replicas poll. */
export const HEARTBEAT_PERIOD_MS = 2000;
/** A replica that has sent no heartbeat for this long counts as dead. */
const HEARTBEAT_TTL_MS = 10_000;
/** Longer than a dead replica's heartbeat or lock can last. */
export const MAX_REPLICA_WAIT_MS = 15_000;
/** Extra time to live, after which a record expires if the replica that should delete it has died. */
const GRACE_MS = 30_000;
const INDEX_ID = 'index';

/** The plain JSON that a page is shown for a pending request. */
export interface PendingItem {
  readonly id: string;
  readonly expiresAt: number;
}

/** The owner writes a receipt under `token` if it accepts the answer. */
export interface SubmittedAnswer {
  readonly token: string;
  readonly value: unknown;
}

/** A small record that exists for as long as its request waits. */
export interface PendingStatus extends PendingItem {
  /** The replica on which the request waits. */
  readonly owner: string;
  /** An answer submitted on another replica. */
  readonly answer?: SubmittedAnswer;
}

export interface PendingIndexEntry extends PendingStatus {
  /** Absent from the entries of releases before 0.6.0, where the entry itself is the status. */
  readonly hasStatusRecord?: true;
}

export interface PendingIndex {
  /** Oldest first. It may still list requests that have ended. */
  readonly entries: readonly PendingIndexEntry[];
  /** Changes when owners should check whether their requests still need an answer. */
  readonly recheck?: string;
}

/** Ends a watch. It is `undefined` if the store cannot watch. */
export type Unwatch = (() => void) | undefined;

/**
 * One tenant's pending requests in a store: an index, an item and a status for each request, and a heartbeat for each
 * owner. Only a request's owner decides which answer counts, so a failure of the store cannot let two answers win.
 */
export class PendingRecords<Item extends PendingItem> {
  readonly #store: StorePlugin;
  readonly #index: Records<PendingIndex>;
  readonly #items: Records<Item>;
  readonly #statuses: Records<PendingStatus>;
  readonly #heartbeats: Records<true>;
  readonly #receipts: Records<true>;

  /** `store` is the tenant's part of the store. */
  constructor(kind: string, context: { store: StorePlugin; logger: PluginLogger }) {
    const records = <Value>(suffix: string, isValid: (value: unknown) => boolean): Records<Value> =>
      new Records(context, { kind: kind + suffix, version: 1, isValid: (value): value is Value => isValid(value) });
    this.#store = context.store;
    this.#index = records(
      's',
      (value) => isRecord(value) && Array.isArray(value.entries) && value.entries.every(isItem),
    );
    this.#items = records('', isItem);
    this.#statuses = records('-status', isItem);
    this.#heartbeats = records('-heartbeat', (value) => value === true);
    this.#receipts = records('-receipt', (value) => value === true);
  }

  get canWatch(): boolean {
    return this.#store.watch !== undefined;
  }

  watchIndex(listener: () => void): Unwatch {
    return this.#store.watch?.(this.#index.keyOf(INDEX_ID), listener);
  }

  async readIndex(): Promise<PendingIndex> {
    return (await this.#index.read(INDEX_ID)) ?? { entries: [] };
  }

  /** Replaces the index under its lock. */
  updateIndex(change: (index: PendingIndex) => PendingIndex | Promise<PendingIndex>): Promise<void> {
    const update = async (): Promise<void> => {
      const index = await change(await this.readIndex());
      const lastExpiry = index.entries.reduce((last, { expiresAt }) => Math.max(last, expiresAt), 0);
      if (index.entries.length === 0) await this.#index.delete(INDEX_ID);
      else await this.#index.write(INDEX_ID, index, lastingUntil(lastExpiry));
    };
    return this.#index.withLock(INDEX_ID, update, AbortSignal.timeout(MAX_REPLICA_WAIT_MS));
  }

  readItem(id: string): Promise<Item | undefined> {
    return this.#items.read(id);
  }

  /** Keeps a status that is there already, since it may hold an answer. */
  async writeRequest(item: Item, owner: string): Promise<void> {
    const { id, expiresAt } = item;
    await this.#items.write(id, item, lastingUntil(expiresAt));
    if (!(await this.readStatus(id))) await this.writeStatus({ id, expiresAt, owner });
  }

  /** The item goes first, so that a replica which writes the status back with a late answer finds the item gone. */
  async deleteRequest(id: string): Promise<void> {
    await this.#items.delete(id);
    await this.#statuses.delete(id);
  }

  watchStatus(id: string, listener: () => void): Unwatch {
    return this.#store.watch?.(this.#statuses.keyOf(id), listener);
  }

  readStatus(id: string): Promise<PendingStatus | undefined> {
    return this.#statuses.read(id);
  }

  async writeStatus(status: PendingStatus): Promise<void> {
    await this.#statuses.write(status.id, status, lastingUntil(status.expiresAt));
  }

  deleteStatus(id: string): Promise<void> {
    return this.#statuses.delete(id);
  }

  watchHeartbeat(owner: string, listener: () => void): Unwatch {
    return this.#store.watch?.(this.#heartbeats.keyOf(owner), listener);
  }

  async isAlive(owner: string): Promise<boolean> {
    return (await this.#heartbeats.read(owner)) === true;
  }

  async setAlive(owner: string, isAlive: boolean): Promise<void> {
    await (isAlive ? this.#heartbeats.write(owner, true, { ttlMs: HEARTBEAT_TTL_MS }) : this.#heartbeats.delete(owner));
  }

  async writeReceipt(token: string): Promise<void> {
    await this.#receipts.write(token, true, { ttlMs: GRACE_MS });
  }

  /** Resolves to whether there was a receipt, and deletes it. */
  async takeReceipt(token: string): Promise<boolean> {
    const isAccepted = (await this.#receipts.read(token)) === true;
    if (isAccepted) await this.#receipts.delete(token).catch(ignore);
    return isAccepted;
  }
}

function isItem(value: unknown): boolean {
  return isRecord(value) && typeof value.id === 'string' && typeof value.expiresAt === 'number';
}

function lastingUntil(expiresAt: number): { ttlMs: number } {
  return { ttlMs: Math.max(expiresAt - Date.now(), 0) + GRACE_MS };
}
