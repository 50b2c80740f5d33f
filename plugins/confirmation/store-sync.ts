import { randomUUID } from 'node:crypto';
import { KeyedQueue } from '../../src/plugin/index.js';
import { ignore } from '../shared/errors.js';
import {
  HEARTBEAT_PERIOD_MS,
  type PendingIndexEntry,
  type PendingItem,
  type PendingRecords,
  type SubmittedAnswer,
  type Unwatch,
} from './pending-records.js';
import { type MirroredRequest, StoreMirror } from './store-mirror.js';

/** Full passes are spaced so that they read about this many requests for each tick, however long the list is. */
const REQUESTS_PER_TICK = 10;

interface SyncListener {
  onChange(): void;
  /** Another replica has submitted an answer. It may be reported again until the request is removed. */
  onAnswer(id: string, answer: SubmittedAnswer): void;
  /** The request was not added, because the tenant has too many. */
  onOverflow(id: string): void;
  onRecheck(): void;
  /** Awaited each time before a request is stored. It may remove the request. */
  beforeStore(id: string): Promise<void>;
  /** Called for the first of a series of failures. */
  onError(error: unknown): void;
}

/**
 * Synchronizes this replica's requests with one tenant's list in the store. A pass handles only what has changed. An
 * occasional full pass compares everything, and so repairs an outage, lost data or a change that was not reported.
 * While the list is empty, it watches and does not poll.
 */
export class StoreSync<Item extends PendingItem> {
  readonly #owner = randomUUID();
  readonly #own = new Map<string, Item>();
  /** The requests whose records are still to be deleted, each with the token of the answer that is owed a receipt. */
  readonly #ended = new Map<string, string | undefined>();
  readonly #unsentRechecks = new Set<(item: Item) => boolean>();
  /** Heartbeats have their own queue, so that a pass which waits for the lock does not hold them up. */
  readonly #queues = new KeyedQueue<'pass' | 'heartbeat'>();
  readonly #mirror: StoreMirror<Item>;
  readonly #unwatchHeartbeat: Unwatch;
  readonly #timer: NodeJS.Timeout;
  #nextPass: Promise<void> | undefined;
  #due = { heartbeats: false, fullPass: false };
  #ticksSinceFullPass = 0;
  /** Whether the store's `watch` has yet to report the last heartbeat that this replica wrote. */
  #isHeartbeatUnreported = false;
  #lastRecheck: string | undefined;
  #hasHeartbeat = false;
  #hasFailed = false;

  constructor(
    private readonly records: PendingRecords<Item>,
    private readonly maxPending: number,
    private readonly listener: SyncListener,
  ) {
    this.#mirror = new StoreMirror(records, this.#owner, () => void this.#sync());
    this.#unwatchHeartbeat = records.watchHeartbeat(this.#owner, () => (this.#isHeartbeatUnreported = false));
    this.#timer = setInterval(() => this.#tick(), HEARTBEAT_PERIOD_MS).unref();
  }

  /** The unanswered requests of all live replicas as last read, oldest first. */
  get items(): Item[] {
    return this.#listed
      .filter((request) => !this.#isGone(request) && !answerTo(request))
      .flatMap(({ entry, item }) => this.#own.get(entry.id) ?? item ?? []);
  }

  /** Whether a replica whose answer was accepted is still waiting for its receipt. */
  get owesReceipt(): boolean {
    return [...this.#ended.values()].some((token) => token !== undefined);
  }

  add(item: Item): Promise<void> {
    this.#own.set(item.id, item);
    return this.#sync();
  }

  /** `token` is that of the answer that was accepted, if it came from another replica. */
  remove(id: string, token?: string): Promise<void> {
    this.#own.delete(id);
    this.#ended.set(id, token);
    return this.#sync();
  }

  /** In the next pass, asks the other replicas to recheck their requests, if `isAffected` holds for any of them. */
  requestRecheck(isAffected: (item: Item) => boolean): void {
    this.#unsentRechecks.add(isAffected);
    if (!this.#isWatchWorking) this.#mirror.invalidateIndex();
  }

  /** Reads one request again or, with no `id`, makes a full pass. It never rejects. */
  refresh(id?: string): Promise<void> {
    if (id === undefined) this.#due.fullPass = true;
    else this.#mirror.invalidate(id);
    return this.#sync();
  }

  stop(): void {
    this.#mirror.stop();
    this.#unwatchHeartbeat?.();
    clearInterval(this.#timer);
  }

  get #listed(): MirroredRequest<Item>[] {
    return [...this.#mirror.requests.values()];
  }

  /** A store can have `watch` and report nothing, as a state folder does when the system is out of watches. */
  get #isWatchWorking(): boolean {
    return this.records.canWatch && !this.#isHeartbeatUnreported;
  }

  #tick(): void {
    const count = this.#mirror.requests.size;
    if (this.records.canWatch && !this.#hasFailed && count + this.#own.size === 0) return;
    this.#due.heartbeats = true;
    this.#due.fullPass ||= ++this.#ticksSinceFullPass * REQUESTS_PER_TICK >= count || !this.#isWatchWorking;
    if (this.#needsHeartbeat) this.#updateHeartbeat().catch(ignore);
    void this.#sync();
  }

  /** Resolves after a pass that began after this call. It never rejects. */
  #sync(): Promise<void> {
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

  async #pass(): Promise<void> {
    const isFull = this.#due.fullPass || this.#hasFailed;
    const withHeartbeats = this.#due.heartbeats;
    this.#due = { heartbeats: false, fullPass: false };
    if (isFull) this.#ticksSinceFullPass = 0;
    if (isFull) this.#mirror.invalidateAll();

    const rechecks = [...this.#unsentRechecks];
    await this.#read({ withHeartbeats });
    await this.#deleteEnded();
    const withRecheck = rechecks.some((isAffected) => this.#listed.some(({ item }) => item && isAffected(item)));
    if (withRecheck || this.#unstored.length > 0 || this.#needsCompaction(isFull)) {
      this.listener.onChange();
      await this.#rewriteIndex(withRecheck);
      await this.#read();
    }
    for (const recheck of rechecks) this.#unsentRechecks.delete(recheck);
    if (this.#hasHeartbeat && !this.#needsHeartbeat) await this.#updateHeartbeat();
  }

  /** Brings the mirror up to date, and reports answers and rechecks to the listener. */
  async #read(options?: { withHeartbeats: boolean }): Promise<void> {
    await this.#mirror.read(options);
    for (const request of this.#listed) {
      const answer = answerTo(request);
      if (answer && this.#own.has(request.entry.id)) this.listener.onAnswer(request.entry.id, answer);
    }
    const { recheck } = this.#mirror;
    if (recheck !== undefined && recheck !== this.#lastRecheck) this.listener.onRecheck();
    this.#lastRecheck = recheck;
  }

  async #deleteEnded(): Promise<void> {
    await Promise.all(
      [...this.#ended].map(async ([id, token]) => {
        // A replica that sees its answer gone looks for the receipt next.
        if (token !== undefined) await this.records.writeReceipt(token);
        await this.records.deleteRequest(id);
        this.#ended.delete(id);
      }),
    );
  }

  /** This replica's requests that the store does not have yet, or has lost. */
  get #unstored(): Item[] {
    return [...this.#own.values()].filter(({ id }) => !this.#mirror.requests.get(id)?.status);
  }

  #isGone({ entry, status }: MirroredRequest<Item>): boolean {
    if (entry.owner === this.#owner) return !this.#own.has(entry.id) && !this.#ended.has(entry.id);
    return !status || this.#mirror.isOwnerDead(entry);
  }

  get #goneEntries(): PendingIndexEntry[] {
    return this.#listed.filter((request) => this.#isGone(request)).map(({ entry }) => entry);
  }

  /** An ended request stays in the index until half of it has ended, so that a rewrite serves many answers. */
  #needsCompaction(isFull: boolean): boolean {
    const gone = this.#goneEntries;
    const isDue = isFull || this.#own.size === 0 || gone.length * 2 >= this.#mirror.requests.size;
    // A replica of a release before 0.6.0 that has put an answer in an entry waits for that entry to go.
    return gone.some((entry) =>
      entry.owner === this.#owner ? isDue || entry.answer : this.#mirror.isOwnerDead(entry),
    );
  }

  /** Drops the requests that are gone, and adds the unstored ones. */
  async #rewriteIndex(withRecheck: boolean): Promise<void> {
    await this.records.updateIndex(async (index) => {
      const unstored = this.#unstored;
      let staying = await this.#withoutGone(index.entries);
      if (unstored.length > 0 && staying.length + unstored.length > this.maxPending) {
        // Before a request is refused, make sure that those which take its place are still waiting.
        this.#mirror.invalidateAll();
        await this.#read();
        staying = await this.#withoutGone(staying);
      }
      const entries = [...staying, ...(await this.#store(unstored, staying))];
      return { entries, recheck: withRecheck ? randomUUID() : index.recheck };
    });
    this.#mirror.invalidateIndex();
  }

  /** Also deletes the records of the requests that it leaves out. */
  async #withoutGone(entries: readonly PendingIndexEntry[]): Promise<PendingIndexEntry[]> {
    await this.#deleteEnded();
    const gone = this.#goneEntries;
    const orphans = gone.filter((entry) => this.#mirror.isOwnerDead(entry));
    await Promise.all(orphans.map(({ id }) => this.records.deleteRequest(id)));
    const goneIds = new Set(gone.map(({ id }) => id));
    return entries.filter(({ id }) => !goneIds.has(id));
  }

  /** Stores requests, up to `maxPending`, and returns the index entries for those that `entries` lacks. */
  async #store(requests: readonly Item[], entries: readonly PendingIndexEntry[]): Promise<PendingIndexEntry[]> {
    const listed = new Set(entries.map(({ id }) => id));
    await Promise.all(requests.map(({ id }) => this.listener.beforeStore(id)));
    const unlisted = requests.filter(({ id }) => this.#own.has(id) && !listed.has(id));
    for (const { id } of unlisted.splice(Math.max(this.maxPending - entries.length, 0))) this.listener.onOverflow(id);
    const items = requests.filter(({ id }) => this.#own.has(id));
    if (items.length > 0) await this.#updateHeartbeat();
    await Promise.all(items.map((item) => this.records.writeRequest(item, this.#owner)));
    return unlisted.map(({ id, expiresAt }) => ({ id, expiresAt, owner: this.#owner, hasStatusRecord: true }));
  }

  /** Whether another replica has a reason to wait for this one. */
  get #needsHeartbeat(): boolean {
    return this.#own.size > 0 || this.owesReceipt;
  }

  /** Renews the heartbeat, or deletes it if it is not needed. */
  #updateHeartbeat(): Promise<void> {
    return this.#queues.run('heartbeat', async () => {
      const isNeeded = this.#needsHeartbeat;
      this.#isHeartbeatUnreported = isNeeded;
      await this.records.setAlive(this.#owner, isNeeded);
      this.#hasHeartbeat = isNeeded;
    });
  }
}

/** A replica of a release before 0.6.0 puts its answer in the index. */
function answerTo({ entry, status }: MirroredRequest<unknown>): SubmittedAnswer | undefined {
  return status?.answer ?? entry.answer;
}
