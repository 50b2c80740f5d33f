import {
  createClient,
  createCluster,
  createSentinel,
  type RedisClientOptions,
  type RedisClusterOptions,
  type RedisSentinelOptions,
} from 'redis';
import { backoffMs, MAX_TIMER_MS, onAbort, settledWithin, untilAborted } from '../../src/plugin/index.js';
import { ignore } from '../shared/errors.js';

/** The client methods that the store uses. The library's own types differ by topology and by major version. */
interface RedisCommands {
  get(key: string): Promise<string | Buffer | null>;
  eval(script: string, options: { keys: string[]; arguments: string[] }): Promise<unknown>;
  pExpire(key: string, ms: number): Promise<unknown>;
  subscribe(channel: string, listener: (message: string) => void): Promise<unknown>;
}

export interface RedisScanner {
  scan(cursor: string, options: { MATCH: string; COUNT: number }): Promise<{ cursor: unknown; keys: unknown[] }>;
}

/** The clients for one Redis deployment: a single server, a cluster, or a primary behind sentinels. */
export interface RedisConnection {
  isReady(): boolean;
  /** The number of steps in connecting. Each may take up to the timeout. */
  readonly steps: number;
  readonly commands: RedisCommands;
  readonly subscriber: RedisCommands;
  /** The primaries, which together hold all keys. Call `release` after use. */
  primaries(): Promise<{ servers: readonly RedisScanner[]; release: () => void }>;
}

export interface RedisConnectOptions {
  /** Ends the connection. Sockets get it too: the client's `destroy` misses one that is still connecting. */
  readonly signal: AbortSignal;
  readonly timeout: number;
  /** How many connections in a row have failed before this one. */
  readonly retries: number;
  /** Called after each connect and reconnect. */
  readonly onReady: () => void;
  /** For a failure from which the connection recovers by itself. */
  readonly onError: (error: unknown) => void;
  /** For a failure or a failover after which the connection must be replaced. */
  readonly onLost: (error: unknown) => void;
}

interface RedisClient {
  readonly isOpen: boolean;
  connect(): Promise<unknown>;
  on(event: 'error', listener: (error: unknown) => void): unknown;
  destroy(): unknown;
}

/** One step to fetch the topology, and one to connect to the primaries. */
const DISCOVERY_STEPS = 2;

function only(server: RedisScanner): RedisConnection['primaries'] {
  return async () => ({ servers: [server], release: ignore });
}

export function reconnectDelayMs(retries: number): number {
  return backoffMs(retries + 1, 50, 1000);
}

export function connectToServer(options: RedisClientOptions, context: RedisConnectOptions): RedisConnection {
  const { signal, onReady, onError } = context;
  const socket = { reconnectStrategy: reconnectDelayMs, ...options.socket, signal };
  const settings = { ...options, socket, disableOfflineQueue: true } as Parameters<typeof createClient>[0];
  const [commands, subscriber] = [createClient(settings), createClient(settings)];
  const isReady = (): boolean => commands.isReady && subscriber.isReady;
  for (const client of [commands, subscriber]) {
    onAbort(signal, () => void destroy(client));
    client.on('error', onError).on('ready', () => isReady() && onReady());
    client.connect().catch(ignore);
  }
  return { isReady: () => commands.isReady, steps: 1, commands, subscriber, primaries: only(commands) };
}

/** Any node's failure replaces the connection. Otherwise the client would wait for that node and miss the failover. */
export function connectToCluster(options: RedisClusterOptions, context: RedisConnectOptions): RedisConnection {
  const settings = {
    ...options,
    defaults: withoutRetries(options.defaults, context),
    // A replica may lag, and would then return a refresh token that has already been used.
    useReplicas: false,
    minimizeConnections: false,
  } as Parameters<typeof createCluster>[0];
  const cluster = createCluster(settings);
  const attempt = connectOnce(cluster, context, () => cluster.masters.every(({ client }) => client?.isReady));
  cluster.on('node-error', attempt.onError);
  return {
    isReady: () => attempt.isReady,
    steps: DISCOVERY_STEPS,
    commands: cluster,
    subscriber: cluster,
    async primaries() {
      // A client learns of a new primary only from a redirection, and SCAN is never redirected. So use a new client.
      const rootNodes = cluster.masters.map(({ client }) => ({ socket: client?.options?.socket }));
      const current = createCluster({ ...settings, rootNodes } as typeof settings).on('error', ignore);
      const release = (): void => void destroy(current);
      try {
        await current.connect();
        return { servers: await Promise.all(current.masters.map(async (node) => current.nodeClient(node))), release };
      } catch (error) {
        release();
        throw error;
      }
    },
  };
}

export function connectToSentinels(options: RedisSentinelOptions, context: RedisConnectOptions): RedisConnection {
  const nodes = options.sentinelRootNodes;
  const first = context.retries % nodes.length;
  const sentinel = createSentinel({
    ...options,
    // The client hangs on an unresponsive sentinel, so each attempt starts with a different one.
    sentinelRootNodes: [...nodes.slice(first), ...nodes.slice(0, first)],
    nodeClientOptions: withoutRetries(options.nodeClientOptions, context),
    sentinelClientOptions: withoutRetries(options.sentinelClientOptions, context),
    replicaPoolSize: 0,
    // A write that the client repeats later could overwrite a newer one.
    maxCommandRediscovers: 0,
    passthroughClientErrorEvents: false,
  } as Parameters<typeof createSentinel>[0]);
  const attempt = connectOnce(sentinel, context);
  sentinel.on('client-error', ({ type, error }: { type: string; error: unknown }) => {
    if (type === 'MASTER') attempt.onError(error);
  });
  sentinel.on('topology-change', ({ type }: { type: string }) => {
    if (!attempt.isReady || type !== 'MASTER_CHANGE') return;
    // A command waits until the client has switched over. Until then, it cannot be destroyed cleanly.
    void settledWithin(sentinel.ping(), context.timeout).then(() => context.onLost('the primary has changed'));
  });
  const isReady = (): boolean => attempt.isReady;
  return { isReady, steps: DISCOVERY_STEPS, commands: sentinel, subscriber: sentinel, primaries: only(sentinel) };
}

/** Tries once to connect, with a timeout. Any error after that is reported through `onLost`. */
function connectOnce(
  client: RedisClient,
  { signal, timeout, onReady, onLost }: RedisConnectOptions,
  isUsable = (): boolean => true,
): { readonly isReady: boolean; readonly onError: (error: unknown) => void } {
  let lastError: unknown;
  const attempt = {
    isReady: false,
    onError: (error: unknown): void => {
      lastError = error;
      // Until it is ready, the client is trying one node after another.
      if (attempt.isReady) onLost(error);
    },
  };
  const connect = async (): Promise<void> => {
    const timeoutMs = Math.min(Math.ceil(timeout) * DISCOVERY_STEPS, MAX_TIMER_MS);
    await untilAborted(client.connect(), AbortSignal.timeout(timeoutMs));
    // Version 5 of the client reports success though it could not reach a primary.
    if (!isUsable()) throw new Error('a primary cannot be reached');
    attempt.isReady = true;
    onReady();
  };
  onAbort(signal, () => void destroy(client));
  client.on('error', attempt.onError);
  connect().catch((error: unknown) => onLost(lastError ?? error));
  return attempt;
}

function withoutRetries(options: { socket?: object } | undefined, { signal }: RedisConnectOptions): object {
  const socket = { ...options?.socket, reconnectStrategy: false, signal };
  return { ...options, socket, disableOfflineQueue: true };
}

async function destroy(client: RedisClient): Promise<void> {
  try {
    if (client.isOpen) await client.destroy();
  } catch {
    // The client throws if one of its nodes has closed already.
  }
}
