import type { StorePlugin, StoreWriteOptions } from '../../contracts/store.js';
import { ignore } from '../../support/async/waiting.js';
import { quoted } from '../../support/text/text.js';
import { asyncStep, demand, happensWithin, shown } from './steps.js';

/** The keys of one rule, and all that must be undone after it. */
export class KeySpace {
  readonly written = new Set<string>();
  readonly pending: Promise<unknown>[] = [];
  /** Each stops a watcher or releases a lock, and may be repeated. */
  readonly stops: (() => void)[] = [];
  isEnded = false;

  constructor(
    readonly prefix: string,
    readonly timeout: number,
  ) {}

  /** Deletes the keys that were written, and never those that the store lists: a broken list may name anyone's. */
  async end(store: StorePlugin): Promise<void> {
    this.isEnded = true;
    await Promise.allSettled(this.stops.map(async (stop) => stop()));
    await Promise.allSettled(this.pending);
    await Promise.allSettled(
      [...this.written].map((key) => asyncStep('delete()', this.timeout, () => store.delete(key))),
    );
  }
}

/** Uses a store within a key space. Each call is bounded in time, and named in its error. */
export class StoreProbe {
  constructor(
    /** A rule uses an optional member only if it has said that it needs it. */
    readonly plugin: Required<StorePlugin>,
    readonly space: KeySpace,
  ) {}

  get(key: string): Promise<string | undefined> {
    return this.#call('get', key, (full) => this.plugin.get(full));
  }

  set(key: string, value: string, ...options: [StoreWriteOptions?]): Promise<void> {
    this.space.written.add(this.space.prefix + key);
    return this.#call('set', key, (full) => this.plugin.set(full, value, ...options));
  }

  setIfAbsent(key: string, value: string, ...options: [{ ttlMs: number }?]): Promise<boolean> {
    this.space.written.add(this.space.prefix + key);
    return this.#call('setIfAbsent', key, (full) => this.plugin.setIfAbsent(full, value, ...options));
  }

  delete(key: string): Promise<void> {
    return this.#call('delete', key, (full) => this.plugin.delete(full));
  }

  expireAfter(key: string, ttlMs: number): Promise<void> {
    this.space.written.add(this.space.prefix + key);
    return this.#call('expireAfter', key, (full) => this.plugin.expireAfter(full, ttlMs));
  }

  /** A failure has what the store rejected with as its `cause`. */
  withLock<T>(key: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.#call('withLock', key, (full) => this.plugin.withLock(full, work, signal));
  }

  /** Takes a lock, and keeps it until the returned function is called. */
  async hold(key: string, signal?: AbortSignal): Promise<() => void> {
    let release = ignore;
    const released = new Promise<void>((resolve) => (release = resolve));
    this.space.stops.push(release);
    await this.#call('withLock', key, (full) => {
      return new Promise<void>((onHeld, reject) => {
        const work = (): Promise<void> => {
          onHeld();
          return released;
        };
        const holding = this.plugin.withLock(full, work, signal).catch(reject);
        // The check is not over until the store has freed the lock.
        this.space.pending.push(
          released.then(() => asyncStep('withLock()', this.space.timeout, () => holding)).catch(ignore),
        );
      });
    });
    return release;
  }

  watch(key: string, listener: () => void): () => void {
    const stop = this.plugin.watch(this.space.prefix + key, listener);
    demand(typeof stop === 'function', 'watch() must return a function, and not a promise of one.');
    let isStopped = false;
    const stopOnce = (): void => {
      if (!isStopped) stop();
      isStopped = true;
    };
    this.space.stops.push(stopOnce);
    return stopOnce;
  }

  async list(method: 'listKeys' | 'readUnlisted' | 'deleteUnlisted', prefix: string): Promise<string[]> {
    const list: unknown = await this.#call(method, prefix, (full) => this.plugin[method](full));
    // The list is not shown, since it may hold other people's records.
    const isList = Array.isArray(list) && list.every((item) => typeof item === 'string');
    demand(isList, `${method}() must resolve to an array of strings.`);
    return list as string[];
  }

  async expectValue(key: string, expected: string | undefined): Promise<void> {
    const value = await this.get(key);
    if (value !== expected) throw new Error(`get(${quoted(key)}) gave ${shown(value)}, and not ${shown(expected)}.`);
  }

  async expectKeys(prefix: string, expected: string[]): Promise<void> {
    const listed = await this.list('listKeys', prefix);
    const wanted = expected.map((key) => this.space.prefix + key);
    const missing = expected.find((key) => !listed.includes(this.space.prefix + key));
    const call = `listKeys(${quoted(prefix)})`;
    demand(missing === undefined, `${call} left out ${shown(missing)}. It must give whole keys, with their prefix.`);
    demand(listed.length === wanted.length, `${call} gave ${listed.length} keys, and not ${wanted.length}.`);
  }

  async until(what: string, hasHappened: () => boolean | Promise<boolean>, extraMs = 0): Promise<void> {
    const ms = this.space.timeout + extraMs;
    demand(await happensWithin(ms, hasHappened), `Waited ${ms} ms for ${what}.`);
  }

  async #call<T>(method: string, key: string, work: (fullKey: string) => Promise<T>): Promise<T> {
    const { prefix, timeout, pending, isEnded } = this.space;
    // What is left of a rule that failed must not write after the clean-up.
    demand(!isEnded, 'The rule has ended.');
    const result = asyncStep(`${method}(${quoted(key)})`, timeout, () => work(prefix + key));
    pending.push(result);
    return result;
  }
}
