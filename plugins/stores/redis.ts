import { randomUUID } from 'node:crypto';
import type { RedisClientOptions, RedisClusterOptions, RedisSentinelOptions } from 'redis';
import {
  checkOptions,
  KeyedQueue,
  type Rules,
  rules,
  type StorePlugin,
  type StoreWriteOptions,
} from '../../src/plugin/index.js';
import { KeyedListeners } from '../shared/keyed-listeners.js';
import { ignore, refuseConfig } from '../shared/errors.js';
import { type CreateOptions, lifetimeOf, lifetimeOfNew } from './write-options.js';
import { LEASE_MS, withLease } from './lease.js';
import { connectToCluster, connectToSentinels, connectToServer, type RedisScanner } from './redis-connection.js';
import { type RedisLinkOptions, RedisLink } from './redis-link.js';

export interface RedisStoreOptions {
  /** `redis[s]://[[user][:password]@]host[:port][/database]`. By default, `redis://localhost:6379`. */
  readonly url?: string;
  /** The prefix of every key and channel. By default, `patchbay:`. */
  readonly prefix?: string;
  /** The longest wait for an answer from Redis, in milliseconds. By default, 2000. */
  readonly timeout?: number;
  /** Further options for the `redis` client, such as TLS settings. */
  readonly client?: RedisClientOptions;
  /** For Redis Cluster, in place of `url` and `client`: the options of `createCluster`. */
  readonly cluster?: RedisClusterOptions;
  /** For Redis Sentinel, in place of `url` and `client`: the options of `createSentinel`. */
  readonly sentinel?: RedisSentinelOptions;
}

/** The `redis` package defines the members of `client`, `cluster` and `sentinel`, and they vary by version. */
const RULES: Rules<RedisStoreOptions> = {
  url: rules.text,
  prefix: rules.text,
  timeout: rules.duration,
  client: rules.object,
  cluster: rules.object,
  sentinel: rules.object,
};

/**
 * Takes a free lock or extends our own. A renewal thus also restores a lock that Redis lost in a restart. It starts with
 * a write, so that a former primary refuses it and does not answer from its old data.
 */
const CLAIM = `
  if redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) then return 1 end
  if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
  return redis.call('PEXPIRE', KEYS[1], ARGV[2])`;
const RELEASE = `if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end`;
/**
 * Announces a change and runs its command, in that order, so that nothing is written if the ACL denies the channel. No
 * reader can come between the two. Unlike MULTI, a script follows a cluster's redirections.
 */
const CHANGE = `
  redis.call('PUBLISH', ARGV[1], ARGV[2])
  redis.call(ARGV[3], KEYS[1], unpack(ARGV, 4))`;
/** A SET with NX, which is announced only if it wrote, and undone if it cannot be. */
const CREATE = `
  if not redis.call('SET', KEYS[1], unpack(ARGV, 3)) then return 0 end
  local reply = redis.pcall('PUBLISH', ARGV[1], ARGV[2])
  if type(reply) == 'number' then return 1 end
  redis.call('DEL', KEYS[1])
  return reply`;
const COMMANDS = 'GET, SET, DEL, PEXPIRE, SCAN, EVAL, PUBLISH and SUBSCRIBE';
/** Only a write shows that a server is no longer the primary, and a store may do nothing but read and watch. */
const PROBE_EVERY_MS = 5000;

/** A store that replicas share. It connects at once and stays connected until `close()`. */
export class RedisStore implements StorePlugin, AsyncDisposable {
  readonly #prefix: string;
  /** The `redis` client's own `keyPrefix`, which it does not strip from SCAN results. */
  readonly #clientPrefix: string;
  readonly #channel: string;
  readonly #link: RedisLink;
  readonly #locks = new KeyedQueue();
  readonly #listeners = new KeyedListeners();
  readonly #probeTimer: NodeJS.Timeout | undefined;

  constructor(options: string | RedisStoreOptions = {}) {
    const settings = typeof options === 'string' ? { url: options } : options;
    checkOptions('RedisStore', settings, RULES);
    const { prefix = 'patchbay:', timeout = 2000, client, cluster, sentinel } = settings;
    this.#prefix = prefix;
    this.#clientPrefix = String((cluster ?? sentinel ?? client)?.keyPrefix ?? '');
    this.#channel = `${prefix}changes`;
    const keys = `${this.#clientPrefix}${prefix}*`;
    this.#link = new RedisLink({
      connect: connectorFor(settings),
      timeout,
      prepare: ({ subscriber }) => subscriber.subscribe(this.#channel, this.#onChange),
      onReady: () => this.#listeners.notifyAll(),
      aclAdvice: `The user's ACL must allow the keys "${keys}", the channel "${this.#channel}", and ${COMMANDS}.`,
    });
    // Clusters and sentinels announce their failovers.
    if (cluster ?? sentinel) return;
    const probe = (): Promise<unknown> => this.#link.run(({ commands }) => commands.pExpire(`${prefix}probe`, 1));
    this.#probeTimer = setInterval(() => void probe().catch(ignore), PROBE_EVERY_MS).unref();
  }

  async get(key: string): Promise<string | undefined> {
    const value = await this.#link.run(({ commands }) => commands.get(this.#nameOf('record', key)));
    return value === null ? undefined : String(value);
  }

  async set(key: string, value: string, options?: StoreWriteOptions): Promise<void> {
    const ttl = lifetimeOf(options);
    // Redis does not take 0 as a time to live.
    if (ttl === 0) return this.delete(key);
    await this.#change(CHANGE, key, ['SET', value, ...(ttl === 'keep' ? ['XX', 'KEEPTTL'] : expiryOf(ttl))]);
  }

  async setIfAbsent(key: string, value: string, options?: CreateOptions): Promise<boolean> {
    return (await this.#change(CREATE, key, [value, 'NX', ...expiryOf(lifetimeOfNew(options))])) === 1;
  }

  async delete(key: string): Promise<void> {
    await this.#change(CHANGE, key, ['DEL']);
  }

  withLock<T>(key: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const parameters = { keys: [this.#nameOf('lock', key)], arguments: [randomUUID(), String(LEASE_MS)] };
    const evaluate = (script: string): Promise<unknown> =>
      this.#link.run(({ commands }) => commands.eval(script, parameters));
    const claim = async (): Promise<boolean> => (await evaluate(CLAIM)) === 1;
    const lease = { tryAcquire: claim, renew: claim, release: () => evaluate(RELEASE) };
    return this.#locks.run(key, () => withLease(lease, work, signal), signal);
  }

  /** The listener is also called after each reconnect, since changes may have been missed. */
  watch(key: string, listener: () => void): () => void {
    return this.#listeners.add(this.#nameOf('record', key), listener);
  }

  async expireAfter(key: string, ttlMs: number): Promise<void> {
    await this.#link.run(({ commands }) => commands.pExpire(this.#nameOf('record', key), Math.ceil(ttlMs)));
  }

  async listKeys(prefix: string): Promise<string[]> {
    const pattern = `${(this.#clientPrefix + this.#nameOf('record', prefix)).replace(/[\\*?[\]]/g, '\\$&')}*`;
    const keyStart = this.#clientPrefix.length + this.#nameOf('record', '').length;
    const { servers, release } = await this.#link.run((connection) => connection.primaries());
    const pages = await Promise.all(servers.map((server) => this.#scan(server, pattern))).finally(release);
    return [...new Set(pages.flat(2))].map((name) => JSON.parse(`"${name.slice(keyStart)}"`) as string);
  }

  /** Close the managers that use the store first. */
  close(): Promise<void> {
    clearInterval(this.#probeTimer);
    return this.#link.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #change(script: string, key: string, command: readonly string[]): Promise<unknown> {
    const name = this.#nameOf('record', key);
    const parameters = { keys: [name], arguments: [this.#channel, name, ...command] };
    return this.#link.run(({ commands }) => commands.eval(script, parameters));
  }

  async #scan(server: RedisScanner, pattern: string): Promise<string[][]> {
    const pages: string[][] = [];
    let cursor = '0';
    do {
      const page = await this.#link.run(() => server.scan(cursor, { MATCH: pattern, COUNT: 1000 }));
      pages.push(page.keys.map(String));
      cursor = String(page.cursor);
    } while (cursor !== '0');
    return pages;
  }

  readonly #onChange = (name: string): void => this.#listeners.notify(name);

  /** JSON escaping keeps keys with lone surrogates distinct. UTF-8 would encode them all as U+FFFD. */
  #nameOf(kind: 'record' | 'lock', key: string): string {
    return `${this.#prefix}${kind}:${JSON.stringify(key).slice(1, -1)}`;
  }
}

const expiryOf = (ttlMs: number): string[] => (ttlMs === Infinity ? [] : ['PX', String(Math.ceil(ttlMs))]);

function connectorFor({ url, client, cluster, sentinel }: RedisStoreOptions): RedisLinkOptions['connect'] {
  if ([url ?? client, cluster, sentinel].filter(Boolean).length > 1) {
    refuseConfig('A RedisStore takes only one of "url" (with "client"), "cluster" and "sentinel".');
  }
  if (cluster) {
    if (!cluster.rootNodes?.length)
      refuseConfig('"cluster" needs "rootNodes", such as [{ url: "redis://node-1:6379" }].');
    return (context) => connectToCluster(cluster, context);
  }
  if (sentinel) {
    if (!sentinel.name || !sentinel.sentinelRootNodes?.length) {
      refuseConfig(
        '"sentinel" needs the primary\'s "name" and "sentinelRootNodes", such as [{ host: "node-1", port: 26379 }].',
      );
    }
    return (context) => connectToSentinels(sentinel, context);
  }
  return (context) => connectToServer(url === undefined ? { ...client } : { ...client, url }, context);
}
