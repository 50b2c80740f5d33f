import { randomUUID } from 'node:crypto';
import { KeyedQueue } from '../../src/plugin/index.js';
import { ignore } from '../shared/errors.js';
import type { PendingIndex, PendingIndexEntry, PendingItem, PendingRecords } from './pending-records.js';

/** How often an owner writes its heartbeat, and how often other replicas poll. */
const HEARTBEAT_PERIOD_MS = 2000;

interface SyncListener {
  onChange(): void;
  /** Another replica has submitted an answer. It may be reported again until the request is removed. */
  onAnswer(id: string, answer: NonNullable<PendingIndexEntry['answer']>): void;
  /** The request was not added, because the tenant has too many. */
  onOverflow(id: string): void;
  onRecheck(): void;
  /** Awaited each time before a request is stored. It may remove the request. */
  beforeStore(id: string): Promise<void>;
  /** Called for the first of a series of failures. */
  onError(error: unknown): void;
}

/**
 * Synchronizes this replica's requests with one tenant's list in the store. Each pass compares the full state, so the
 * next pass repairs an outage or lost data. While the list is empty, it watches and does not poll.
 */
export class StoreSync<Item extends PendingItem> {
  readonly #owner = randomUUID();
  readonly #own = new Map<string, Item>();
  readonly #unwrittenReceipts = new Set<string>();
  /** Heartbeats have their own queue, so that a pass which waits for the lock does not hold them up. */
  readonly #queues = new KeyedQueue<'pass' | 'heartbeat'>();
  readonly #unwatch: (() => void) | undefined;
  readonly #timer: NodeJS.Timeout;
  #unanswered = new Map<string, Item>();
  #index: PendingIndex = { entries: [] };
  #nextPass: Promise<void> | undefined;
  #unsentRecheck: string | undefined;
  #hasHeartbeat = false;
  #hasFailed = false;

  constructor(
    private readonly records: PendingRecords<Item>,
    private readonly maxPending: number,
    private readonly listener: SyncListener,
  ) {
    this.#unwatch = records.watchIndex(() => void this.sync());
    this.#timer = setInterval(() => this.#tick(), HEARTBEAT_PERIOD_MS).unref();
  }

  /** The unanswered requests of all live replicas as last read, oldest first. */
  get items(): Item[] {
    return [...this.#unanswered.values()];
  }

  add(item: Item): Promise<void> {
    this.#own.set(item.id, item);
    return this.sync();
  }

  /** `token` is that of the answer that was accepted, if it came from another replica. */
  remove(id: string, token?: string): Promise<void> {
    this.#own.delete(id);
    this.#unanswered.delete(id);
    if (token !== undefined) this.#unwrittenReceipts.add(token);
    return this.sync();
  }

  /** Asks every replica to recheck its requests. The next pass writes this to the store. */
  requestRecheck(): void {
    this.#unsentRecheck = randomUUID();
  }

  /** Whether a replica whose answer was accepted is still waiting for its receipt. */
  get owesReceipt(): boolean {
    return this.#unwrittenReceipts.size > 0;
  }

  /** Resolves after a pass that began after this call. It never rejects. */
  sync(): Promise<void> {
    this.#nextPass ??= this.#queues.run('pass', async () => {
      this.#nextPass = undefined;
      try {
        await this.#pass();
        this.#hasFailed = false;
      } catch (error) {
        if (!this.#hasFailed) this.listener.onError(error);
        this.#hasFailed = true;
      }
      this.listener.onChange();
    });
    return this.#nextPass;
  }

  stop(): void {
    this.#unwatch?.();
    clearInterval(this.#timer);
  }

  #tick(): void {
    if (this.#own.size > 0) this.#updateHeartbeat().catch(ignore);
    const isQuiet = this.#unwatch && !this.#hasFailed && this.#index.entries.length + this.#own.size === 0;
    if (!isQuiet) void this.sync();
  }

  async #pass(): Promise<void> {
    await this.#writeReceipts();
    const dead = await this.#read();
    const isStale = (entry: PendingIndexEntry): boolean =>
      entry.owner === this.#owner ? !this.#own.has(entry.id) : dead.has(entry.id);
    if (this.#unsentRecheck || this.#index.entries.some(isStale) || this.#missingFrom(this.#index.entries).length > 0) {
      this.listener.onChange();
      const recheck = this.#unsentRecheck;
      await this.records.updateIndex(async (index) => {
        const staying = index.entries.filter((entry) => !isStale(entry));
        // A replica that sees its entry gone looks for the receipt next.
        await this.#writeReceipts();
        return { entries: [...staying, ...(await this.#writeMissing(staying))], recheck: recheck ?? index.recheck };
      });
      if (this.#unsentRecheck === recheck) this.#unsentRecheck = undefined;
      await this.#read();
    }
    if (this.#own.size === 0 && this.#hasHeartbeat) await this.#updateHeartbeat();
  }

  /** Reads the index, reports answers to the listener, and returns the ids of the requests whose owners are dead. */
  async #read(): Promise<Set<string>> {
    const index = await this.records.readIndex();
    const others = index.entries.filter(({ owner }) => owner !== this.#owner);
    const living = new Set<string>();
    for (const owner of new Set(others.map((entry) => entry.owner))) {
      if (await this.records.isAlive(owner)) living.add(owner);
    }
    const unanswered = others.filter(({ owner, answer }) => living.has(owner) && !answer);
    const items = await Promise.all(
      unanswered.map(async ({ id }) => this.#unanswered.get(id) ?? this.records.readItem(id)),
    );
    const theirs = new Map(items.map((item) => [item?.id, item]));

    const isRecheck = index.recheck !== undefined && index.recheck !== this.#index.recheck;
    this.#index = index;
    this.#unanswered = new Map();
    for (const { id, answer } of index.entries) {
      const item = this.#own.get(id) ?? theirs.get(id);
      if (item && answer) this.listener.onAnswer(id, answer);
      else if (item) this.#unanswered.set(id, item);
    }
    if (isRecheck) this.listener.onRecheck();
    return new Set(others.filter(({ owner }) => !living.has(owner)).map(({ id }) => id));
  }

  #missingFrom(entries: readonly PendingIndexEntry[]): Item[] {
    const listed = new Set(entries.map(({ id }) => id));
    return [...this.#own.values()].filter(({ id }) => !listed.has(id));
  }

  /** Stores this replica's requests that `entries` lacks, up to `maxPending`, and returns their index entries. */
  async #writeMissing(entries: readonly PendingIndexEntry[]): Promise<PendingIndexEntry[]> {
    await Promise.all(this.#missingFrom(entries).map(({ id }) => this.listener.beforeStore(id)));
    const items = this.#missingFrom(entries);
    for (const { id } of items.splice(Math.max(this.maxPending - entries.length, 0))) this.listener.onOverflow(id);
    if (items.length > 0)
      await Promise.all([this.#updateHeartbeat(), ...items.map((item) => this.records.writeItem(item))]);
    return items.map(({ id, expiresAt }) => ({ id, expiresAt, owner: this.#owner }));
  }

  async #writeReceipts(): Promise<void> {
    for (const token of this.#unwrittenReceipts) {
      await this.records.writeReceipt(token);
      this.#unwrittenReceipts.delete(token);
    }
  }

  /** Renews the heartbeat, or deletes it if no other replica has a reason to wait for this one. */
  #updateHeartbeat(): Promise<void> {
    return this.#queues.run('heartbeat', async () => {
      const isNeeded = this.#own.size > 0 || this.owesReceipt;
      await this.records.setAlive(this.#owner, isNeeded);
      this.#hasHeartbeat = isNeeded;
    });
  }
}
