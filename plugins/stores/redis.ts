import { randomUUID } from 'node:crypto';
import type { RedisClientOptions } from 'redis';
import { PatchbayError } from '../../src/contracts/errors.js';
import type { StorePlugin } from '../../src/contracts/store.js';
import { ignore } from '../../src/support/waiting.js';
import { KeyedListeners, KeyedQueue } from '../../src/support/keyed.js';
import { LEASE_MS, withLease } from './lease.js';
import { RedisLink } from './redis-link.js';

export interface RedisStoreOptions {
  /** `redis[s]://[[user][:password]@]host[:port][/database]`. By default, `redis://localhost:6379`. */
  readonly url?: string;
  /** Starts every key and channel. By default, `patchbay:`. */
  readonly prefix?: string;
  /** The longest wait for an answer from Redis, in milliseconds. By default, 2000. */
  readonly timeout?: number;
  /** Further options for the `redis` client, such as TLS settings. */
  readonly client?: RedisClientOptions;
}

/** Takes a free lock or extends our own. A renewal thus also restores a lock that Redis lost in a restart. */
const CLAIM = `
  local holder = redis.call('GET', KEYS[1])
  if holder and holder ~= ARGV[1] then return 0 end
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
  return 1`;
const RELEASE = `if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end`;

/** A store that replicas share. It connects at once and stays connected until `close()`. */
export class RedisStore implements StorePlugin, AsyncDisposable {
  readonly #prefix: string;
  readonly #channel: string;
  readonly #commands: RedisLink;
  readonly #subscriber: RedisLink;
  readonly #locks = new KeyedQueue();
  readonly #listeners = new KeyedListeners();

  constructor(options: string | RedisStoreOptions = {}) {
    const {
      url,
      prefix = 'patchbay:',
      timeout = 2000,
      client,
    } = typeof options === 'string' ? { url: options } : options;
    if (!(timeout > 0)) throw new PatchbayError('INVALID_CONFIG', 'The timeout of a RedisStore must be above 0.');
    this.#prefix = prefix;
    this.#channel = `${prefix}changes`;
    const settings = {
      client: url === undefined ? { ...client } : { ...client, url },
      timeout,
      onReady: (): void => void this.#catchUp().catch(ignore),
    };
    this.#subscriber = new RedisLink({ ...settings, onStall: ignore });
    // A subscriber sends nothing, so it cannot notice a stall by itself.
    this.#commands = new RedisLink({ ...settings, onStall: () => this.#subscriber.reconnect() });
  }

  async get(key: string): Promise<string | undefined> {
    const value = await this.#commands.run((redis) => redis.get(this.#nameOf('record', key)));
    return value === null ? undefined : String(value);
  }

  async set(key: string, value: string): Promise<void> {
    const name = this.#nameOf('record', key);
    await this.#commands.run((redis) => redis.multi().set(name, value).publish(this.#channel, name).exec());
  }

  async delete(key: string): Promise<void> {
    const name = this.#nameOf('record', key);
    await this.#commands.run((redis) => redis.multi().del(name).publish(this.#channel, name).exec());
  }

  withLock<T>(key: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const parameters = { keys: [this.#nameOf('lock', key)], arguments: [randomUUID(), String(LEASE_MS)] };
    const evaluate = (script: string): Promise<unknown> =>
      this.#commands.run((redis) => redis.eval(script, parameters));
    const claim = async (): Promise<boolean> => (await evaluate(CLAIM)) === 1;
    const lease = { tryAcquire: claim, renew: claim, release: () => evaluate(RELEASE) };
    return this.#locks.run(key, () => withLease(lease, work, signal), signal);
  }

  /** The listener is also called after each reconnect, since changes may have been missed. */
  watch(key: string, listener: () => void): () => void {
    return this.#listeners.add(this.#nameOf('record', key), listener);
  }

  /** Close the managers that use the store first. */
  async close(): Promise<void> {
    await Promise.all([this.#commands.close(), this.#subscriber.close()]);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Waits for both connections, because a listener's next step is to read. */
  async #catchUp(): Promise<void> {
    if (!this.#commands.isReady || !this.#subscriber.isReady) return;
    await this.#subscriber.run((redis) => redis.subscribe(this.#channel, this.#onChange));
    this.#listeners.notifyAll();
  }

  readonly #onChange = (name: string): void => this.#listeners.notify(name);

  /** JSON's escapes keep apart the keys that UTF-8 would merge: those with half of a surrogate pair. */
  #nameOf(kind: 'record' | 'lock', key: string): string {
    return `${this.#prefix}${kind}:${JSON.stringify(key).slice(1, -1)}`;
  }
}
