import { isDeepStrictEqual } from 'node:util';
import { Observable, type Subscriber } from 'rxjs';
import type { MiddlewareHost } from '../../contracts/context.js';
import type { DeferredCall } from '../../contracts/deferred-call.js';
import { messageOf } from '../../contracts/errors.js';
import { mapInBatches } from '../../support/async/slices.js';
import { onAbort } from '../../support/async/waiting.js';
import { isSameList } from '../../support/json/json.js';
import { isKept } from '../../support/storage/deferred-lifetime.js';
import type { CallIndex } from './call-index.js';
import { type CallRecords, isWaiting, type StoredCall } from './call-records.js';

const POLL_PERIOD_MS = 2000;

type CallList = readonly DeferredCall[];

interface WatchedCall {
  readonly unwatch: () => void;
  stored?: StoredCall;
  shown?: DeferredCall;
}

export function watchCalls(host: MiddlewareHost, records: CallRecords, index: CallIndex): Observable<CallList> {
  return new Observable((subscriber) => {
    subscriber.add(onAbort(host.closed, () => subscriber.complete()));
    if (!subscriber.closed) new CallWatcher(host, records, index, subscriber).start();
  });
}

/** One subscription. It watches each call's own records, so a step of one call reads nothing of the others. */
class CallWatcher {
  /** Oldest first. */
  #calls = new Map<string, WatchedCall>();
  readonly #stale = new Set<string>();
  #isIndexStale = true;
  #isReading = false;
  #hasFailed = false;
  #emitted: CallList | undefined;

  constructor(
    private readonly host: MiddlewareHost,
    private readonly records: CallRecords,
    private readonly index: CallIndex,
    private readonly subscriber: Subscriber<CallList>,
  ) {}

  start(): void {
    const unwatch = this.index.watch(() => {
      this.#isIndexStale = true;
      void this.#read();
    });
    const timer = setInterval(() => this.#poll(unwatch !== undefined), POLL_PERIOD_MS).unref();
    this.subscriber.add(() => {
      unwatch?.();
      clearInterval(timer);
      this.#keep([]);
    });
    void this.#read();
  }

  /** No store announces that a call or a heartbeat has expired. Without `isAnnounced`, no other change is known either. */
  #poll(isAnnounced: boolean): void {
    const now = Date.now();
    this.#isIndexStale ||= !isAnnounced;
    for (const [id, { shown: { state = 'pending', expiresAt = Infinity } = {} }] of this.#calls) {
      const mayChange = isAnnounced ? isWaiting(state) && now >= expiresAt : isWaiting(state) || state === 'unknown';
      if (mayChange || state === 'running') this.#stale.add(id);
      this.#isIndexStale ||= !isKept({ expiresAt });
    }
    void this.#read();
  }

  async #read(): Promise<void> {
    if (this.#isReading) return;
    this.#isReading = true;
    try {
      while ((this.#isIndexStale || this.#stale.size > 0) && !this.subscriber.closed) await this.#pass();
      this.#hasFailed = false;
    } catch (error) {
      if (!this.#hasFailed) this.host.logger.warn(`Deferred calls cannot be watched for now: ${messageOf(error)}`);
      this.#hasFailed = true;
      // The failed pass had taken its changes off the list, and no store announces them again.
      this.#isIndexStale = true;
      for (const id of this.#calls.keys()) this.#stale.add(id);
    }
    this.#isReading = false;
  }

  async #pass(): Promise<void> {
    if (this.#isIndexStale) {
      this.#isIndexStale = false;
      const entries = await this.index.entries();
      if (this.subscriber.closed) return;
      this.#keep(entries.map(({ id }) => id));
    }
    const stale = [...this.#stale];
    this.#stale.clear();
    await mapInBatches(stale, (id) => this.#refresh(id));
    const list = [...this.#calls.values()].flatMap(({ shown }) => shown ?? []);
    if (!this.#emitted || !isSameList(list, this.#emitted)) this.subscriber.next((this.#emitted = Object.freeze(list)));
  }

  async #refresh(id: string): Promise<void> {
    const call = this.#calls.get(id);
    const stored = call && (call.stored ??= await this.records.calls.read(id));
    if (!stored) return;
    const shown = this.records.describe(stored, await this.records.progressOf(stored));
    if (!isDeepStrictEqual(shown, call.shown)) call.shown = shown;
  }

  /** Watches these calls and no others. */
  #keep(ids: readonly string[]): void {
    const before = this.#calls;
    this.#calls = new Map(ids.map((id) => [id, before.get(id) ?? this.#watch(id)]));
    for (const [id, { unwatch }] of before) if (!this.#calls.has(id)) unwatch();
  }

  #watch(id: string): WatchedCall {
    this.#stale.add(id);
    return {
      unwatch: this.records.watch(id, () => {
        this.#stale.add(id);
        void this.#read();
      }),
    };
  }
}
