import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  backoffMs,
  isRecord,
  messageOf,
  PatchbayError,
  type PluginLogger,
  Records,
  type StorePlugin,
} from '../../src/plugin/index.js';
import { ignore } from '../shared/errors.js';

/** A replica that has sent no heartbeat for this long counts as dead. */
const HEARTBEAT_TTL_MS = 10_000;
/** Longer than a dead replica's heartbeat or lock can last. */
const MAX_REPLICA_WAIT_MS = 15_000;
/** Extra time to live, after which a record expires if the replica that should delete it has died. */
const GRACE_MS = 30_000;
const INDEX_ID = 'index';

/** The plain JSON that a page is shown for a pending request. */
export interface PendingItem {
  readonly id: string;
  readonly expiresAt: number;
}

export interface PendingIndexEntry extends PendingItem {
  /** The replica on which the request waits. */
  readonly owner: string;
  /** An answer submitted on another replica. The owner writes a receipt under `token` if it accepts it. */
  readonly answer?: { readonly token: string; readonly value: unknown };
}

export interface PendingIndex {
  /** Oldest first. */
  readonly entries: readonly PendingIndexEntry[];
  /** Changes when owners should check whether their requests still need an answer. */
  readonly recheck?: string;
}

/**
 * One tenant's pending requests in a store: an index, a record for each request, and a heartbeat for each owner. Only a
 * request's owner decides which answer counts, so a failure of the store or of a lock cannot let two answers win.
 */
export class PendingRecords<Item extends PendingItem> {
  readonly #store: StorePlugin;
  readonly #index: Records<PendingIndex>;
  readonly #items: Records<Item>;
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
    this.#heartbeats = records('-heartbeat', (value) => value === true);
    this.#receipts = records('-receipt', (value) => value === true);
  }

  /** `undefined` if the store cannot watch. */
  watchIndex(listener: () => void): (() => void) | undefined {
    return this.#store.watch?.(this.#index.keyOf(INDEX_ID), listener);
  }

  async readIndex(): Promise<PendingIndex> {
    return (await this.#index.read(INDEX_ID)) ?? { entries: [] };
  }

  /** Replaces the index under its lock, and deletes the records of the requests that leave it. */
  updateIndex(change: (index: PendingIndex) => PendingIndex | Promise<PendingIndex>): Promise<void> {
    const update = async (): Promise<void> => {
      const before = await this.readIndex();
      const after = await change(before);
      if (after === before) return;
      const lastExpiry = after.entries.reduce((last, { expiresAt }) => Math.max(last, expiresAt), 0);
      if (after.entries.length === 0) await this.#index.delete(INDEX_ID);
      else await this.#index.write(INDEX_ID, after, lastingUntil(lastExpiry));
      const staying = new Set(after.entries.map(({ id }) => id));
      await Promise.all(before.entries.filter(({ id }) => !staying.has(id)).map(({ id }) => this.#items.delete(id)));
    };
    return this.#index.withLock(INDEX_ID, update, AbortSignal.timeout(MAX_REPLICA_WAIT_MS));
  }

  readItem(id: string): Promise<Item | undefined> {
    return this.#items.read(id);
  }

  async writeItem(item: Item): Promise<void> {
    await this.#items.write(item.id, item, lastingUntil(item.expiresAt));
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

  /** Stores an answer for the request's owner, and resolves to whether the owner accepted it. */
  async submit(id: string, value: unknown): Promise<boolean> {
    const answer = { token: randomUUID(), value };
    const isOpen = (entry: PendingIndexEntry): boolean => entry.id === id && !entry.answer;
    let isSubmitted = false;
    await this.updateIndex((index) => {
      isSubmitted = index.entries.some(isOpen);
      if (!isSubmitted) return index;
      return { ...index, entries: index.entries.map((entry) => (isOpen(entry) ? { ...entry, answer } : entry)) };
    });
    return isSubmitted && this.#awaitReceipt(answer.token);
  }

  async #awaitReceipt(token: string): Promise<boolean> {
    const deadline = Date.now() + MAX_REPLICA_WAIT_MS;
    let problem = 'the replica on which the request waits has not taken it';
    for (let round = 1; Date.now() < deadline; round++) {
      await sleep(backoffMs(round, 10, 250));
      try {
        if (await this.#isUndecided(token)) continue;
        const isAccepted = (await this.#receipts.read(token)) === true;
        if (isAccepted) await this.#receipts.delete(token).catch(ignore);
        return isAccepted;
      } catch (error) {
        problem = messageOf(error);
      }
    }
    throw new PatchbayError('OUTCOME_UNKNOWN', `The answer was stored, and may or may not count: ${problem}`);
  }

  async #isUndecided(token: string): Promise<boolean> {
    const hasAnswer = ({ answer }: PendingIndexEntry): boolean => answer?.token === token;
    const entry = (await this.readIndex()).entries.find(hasAnswer);
    if (!entry) return false;
    if (await this.isAlive(entry.owner)) return true;
    // Withdraw the answer: an owner that was only paused must not accept one that has been reported as rejected.
    await this.updateIndex((index) => ({ ...index, entries: index.entries.filter((other) => !hasAnswer(other)) }));
    return false;
  }
}

function isItem(value: unknown): boolean {
  return isRecord(value) && typeof value.id === 'string' && typeof value.expiresAt === 'number';
}

function lastingUntil(expiresAt: number): { ttlMs: number } {
  return { ttlMs: Math.max(expiresAt - Date.now(), 0) + GRACE_MS };
}
