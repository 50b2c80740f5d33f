import type { PendingIndexEntry, PendingItem, PendingRecords, PendingStatus, Unwatch } from './pending-records.js';

/** A request in the index, as last read. */
export interface MirroredRequest<Item> {
  entry: PendingIndexEntry;
  /** Absent if the request has ended, or if the store has lost it. */
  status?: PendingStatus;
  /** Read only for the requests of other replicas. */
  item?: Item;
  isOutdated: boolean;
  readonly unwatch: Unwatch;
}

/** A copy of one tenant's stored requests. It watches each record, and reads again only those that are outdated. */
export class StoreMirror<Item extends PendingItem> {
  /** By id, oldest first. */
  requests = new Map<string, MirroredRequest<Item>>();
  recheck: string | undefined;
  readonly #unwatchIndex: Unwatch;
  #deadOwners = new Set<string>();
  #isIndexOutdated = true;
  #isStopped = false;

  /** `self` is this replica's name as an owner. `onOutdated` is called when the store reports a change. */
  constructor(
    private readonly records: PendingRecords<Item>,
    private readonly self: string,
    private readonly onOutdated: () => void,
  ) {
    this.#unwatchIndex = records.watchIndex(() => {
      this.invalidateIndex();
      onOutdated();
    });
  }

  isOwnerDead({ owner }: PendingIndexEntry): boolean {
    return this.#deadOwners.has(owner);
  }

  invalidate(id: string): void {
    const request = this.requests.get(id);
    if (request?.entry.hasStatusRecord) request.isOutdated = true;
    else if (request) this.invalidateIndex();
  }

  invalidateIndex(): void {
    this.#isIndexOutdated = true;
  }

  invalidateAll(): void {
    this.invalidateIndex();
    for (const request of this.requests.values()) request.isOutdated = true;
  }

  /** Reads what is outdated, and the heartbeats if `withHeartbeats`. After a failure, call `invalidateAll`. */
  async read({ withHeartbeats = false } = {}): Promise<void> {
    const withIndex = this.#isIndexOutdated;
    if (withIndex) await this.#readIndex();
    if (withIndex || withHeartbeats) await this.#readHeartbeats();
    const outdated = [...this.requests.values()].filter(({ isOutdated }) => isOutdated);
    await Promise.all(outdated.map((request) => this.#readRequest(request)));
  }

  stop(): void {
    this.#isStopped = true;
    this.#unwatchIndex?.();
    for (const { unwatch } of this.requests.values()) unwatch?.();
  }

  async #readIndex(): Promise<void> {
    this.#isIndexOutdated = false;
    const { entries, recheck } = await this.records.readIndex();
    const before = this.requests;
    this.requests = new Map();
    for (const entry of entries) {
      const request = before.get(entry.id) ?? { entry, isOutdated: true, unwatch: this.#watch(entry.id) };
      request.entry = entry;
      request.isOutdated ||= !entry.hasStatusRecord || !request.status;
      this.requests.set(entry.id, request);
    }
    for (const [id, { unwatch }] of before) if (!this.requests.has(id)) unwatch?.();
    this.recheck = recheck;
  }

  #watch(id: string): Unwatch {
    // A read can end after `stop`, and nothing would end this watch.
    if (this.#isStopped) return undefined;
    return this.records.watchStatus(id, () => {
      this.invalidate(id);
      this.onOutdated();
    });
  }

  async #readHeartbeats(): Promise<void> {
    const owners = new Set([...this.requests.values()].map(({ entry }) => entry.owner));
    for (const owner of owners) if (owner === this.self || (await this.records.isAlive(owner))) owners.delete(owner);
    this.#deadOwners = owners;
  }

  async #readRequest(request: MirroredRequest<Item>): Promise<void> {
    const { entry } = request;
    request.isOutdated = false;
    request.status = entry.hasStatusRecord ? await this.records.readStatus(entry.id) : entry;
    if (request.status && entry.owner !== this.self) request.item ??= await this.records.readItem(entry.id);
  }
}
