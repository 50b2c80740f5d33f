import { inject, injectable } from 'inversify';
import type { PluginHost } from '../../contracts/context.js';
import type { DeferredCallsOptions } from '../../contracts/deferred.js';
import { PatchbayError } from '../../contracts/errors.js';
import { INTERNAL_TOKENS, TOKENS } from '../../contracts/tokens.js';
import { mapInBatches } from '../../support/async/slices.js';
import { isRecord, isString } from '../../support/json/json.js';
import { isKept, lifetimeOf } from '../../support/storage/deferred-lifetime.js';
import { type RecordFormat, Records } from '../../support/storage/records.js';
import { CallRecords, isWaiting, type StoredCall } from './call-records.js';

const DEFAULT_MAX_CALLS = 2000;
const DEFAULT_MAX_BYTES = 64 * 1024 * 1024;
const READS_AT_ONCE = 32;
const INDEX_ID = 'index';

export interface IndexEntry {
  readonly id: string;
  readonly expiresAt: number;
  readonly bytes: number;
}

const FORMAT: RecordFormat<readonly IndexEntry[]> = {
  kind: 'deferred-calls',
  version: 1,
  isValid: (value): value is IndexEntry[] =>
    Array.isArray(value) && value.every((entry) => isRecord(entry) && isString(entry.id)),
};

interface Addition {
  readonly call: StoredCall;
  readonly entry: IndexEntry;
}

/** Lists one tenant's deferred calls, and bounds them. Deciding or running a call does not touch it. */
@injectable()
export class CallIndex {
  readonly #index: Records<readonly IndexEntry[]>;
  readonly #maxCalls: number;
  readonly #maxBytes: number;
  /** The calls that wait for the lock. One write adds them all, and resolves to those that fitted. */
  #batch: { readonly additions: Addition[]; readonly added: Promise<Set<Addition>> } | undefined;

  constructor(
    @inject(TOKENS.Host) private readonly host: PluginHost,
    @inject(CallRecords) private readonly records: CallRecords,
    @inject(INTERNAL_TOKENS.DeferredCallsOptions) options: DeferredCallsOptions,
  ) {
    this.#index = new Records(host, FORMAT);
    this.#maxCalls = options.maxCalls ?? DEFAULT_MAX_CALLS;
    this.#maxBytes = options.maxBytes ?? DEFAULT_MAX_BYTES;
  }

  /** Oldest first. */
  async entries(): Promise<IndexEntry[]> {
    return ((await this.#index.read(INDEX_ID)) ?? []).filter(isKept);
  }

  /** `undefined` if the store cannot watch. */
  watch(listener: () => void): (() => void) | undefined {
    return this.host.store.watch?.(this.#index.keyOf(INDEX_ID), listener);
  }

  async add(call: StoredCall): Promise<void> {
    const { id, expiresAt, server } = call;
    const addition = { call, entry: { id, expiresAt, bytes: Buffer.byteLength(JSON.stringify(call)) } };
    if (addition.entry.bytes > this.#maxBytes) {
      const message = `The call is too large to wait for approval: "deferredCalls.maxBytes" is ${this.#maxBytes}.`;
      throw new PatchbayError('TOO_LARGE', message, { server });
    }
    const { additions, added } = (this.#batch ??= this.#newBatch());
    additions.push(addition);
    if ((await added).has(addition)) return;
    const limits = `"deferredCalls" allows ${this.#maxCalls} calls of ${this.#maxBytes} bytes in all`;
    const message = `Too many calls are waiting for approval or to be run: ${limits}. Deny or run some, or raise the limit.`;
    throw new PatchbayError('DENIED', message, { server });
  }

  /** Deletes the calls that match and have not started. */
  async dropWaiting(matches: (call: StoredCall) => boolean): Promise<void> {
    const isDropped = async ({ id }: IndexEntry): Promise<string[]> => {
      const call = await this.records.calls.read(id);
      return call && matches(call) && isWaiting((await this.records.progressOf(call)).state) ? [id] : [];
    };
    const ids = (await mapInBatches(await this.entries(), isDropped)).flat();
    if (ids.length > 0) await this.drop(ids);
  }

  async drop(ids: readonly string[]): Promise<void> {
    await mapInBatches(ids, (id) => this.records.delete(id));
    const dropped = new Set(ids);
    await this.#update(async (entries) => entries.filter(({ id }) => !dropped.has(id)));
  }

  #newBatch(): { additions: Addition[]; added: Promise<Set<Addition>> } {
    const additions: Addition[] = [];
    const fitted = new Set<Addition>();
    const close = (): void => {
      if (this.#batch?.additions === additions) this.#batch = undefined;
    };
    const addAll = async (stored: IndexEntry[]): Promise<IndexEntry[]> => {
      close();
      const entries = await this.#withRoomFor(additions, stored);
      let bytes = sizeOf(entries);
      for (const addition of additions) {
        if (!this.#fits(entries.length + 1, bytes + addition.entry.bytes)) continue;
        entries.push(addition.entry);
        bytes += addition.entry.bytes;
        fitted.add(addition);
      }
      await mapInBatches([...fitted], ({ call }) => this.records.calls.create(call.id, call, lifetimeOf(call)));
      return entries;
    };
    return {
      additions,
      added: this.#update(addAll)
        .finally(close)
        .then(() => fitted),
    };
  }

  /** Deletes the oldest calls that have ended, until the additions fit or none is left. */
  async #withRoomFor(additions: readonly Addition[], entries: readonly IndexEntry[]): Promise<IndexEntry[]> {
    let count = entries.length + additions.length;
    let bytes = sizeOf(entries) + sizeOf(additions.map(({ entry }) => entry));
    const dropped = new Set<IndexEntry>();
    const hasEnded = async (entry: IndexEntry): Promise<boolean> => {
      const { state } = await this.records.progressOf(entry);
      return !isWaiting(state) && state !== 'running';
    };
    for (let start = 0; start < entries.length && !this.#fits(count, bytes); start += READS_AT_ONCE) {
      const some = entries.slice(start, start + READS_AT_ONCE);
      const ended = await Promise.all(some.map(hasEnded));
      for (const entry of some.filter((_, at) => ended[at])) {
        if (this.#fits(count, bytes)) break;
        dropped.add(entry);
        count--;
        bytes -= entry.bytes;
      }
    }
    await mapInBatches([...dropped], ({ id }) => this.records.delete(id));
    return entries.filter((entry) => !dropped.has(entry));
  }

  #fits(count: number, bytes: number): boolean {
    return count <= this.#maxCalls && bytes <= this.#maxBytes;
  }

  #update(change: (entries: IndexEntry[]) => Promise<IndexEntry[]>): Promise<void> {
    return this.#index.withLock(INDEX_ID, async () => {
      const stored = (await this.#index.read(INDEX_ID)) ?? [];
      // In a store that lets nothing expire, the index stays, so that the records of old calls can be found and deleted.
      const canExpire = this.host.store.expireAfter !== undefined;
      const expired = canExpire ? [] : stored.filter((entry) => !isKept(entry));
      await mapInBatches(expired, ({ id }) => this.records.delete(id));
      const entries = await change(stored.filter(isKept));
      if (entries.length === stored.length && entries.at(-1) === stored.at(-1)) return;
      if ((await this.#index.write(INDEX_ID, entries, canExpire ? lifetimeOf(entries) : {})) !== undefined) return;
      throw new PatchbayError('INVALID_CONFIG', 'The list of deferred calls is from a later release, or is encrypted.');
    });
  }
}

const sizeOf = (entries: readonly IndexEntry[]): number => entries.reduce((sum, { bytes }) => sum + bytes, 0);
