import { setMaxListeners } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { messageOf, PatchbayError, settledWithin } from '../../src/plugin/index.js';
import { ignore } from '../shared/errors.js';
import { type RedisConnectOptions, type RedisConnection, reconnectDelayMs } from './redis-connection.js';

export interface RedisLinkOptions {
  readonly connect: (context: RedisConnectOptions) => RedisConnection;
  readonly timeout: number;
  /** Runs after each connect and reconnect. A connection is not used until it has succeeded once. */
  readonly prepare: (connection: RedisConnection) => Promise<unknown>;
  /** Called after each successful `prepare`. */
  readonly onReady: () => void;
  /** Added to the message when Redis denies a permission. */
  readonly aclAdvice: string;
}

type RedisCommand<T> = (connection: RedisConnection) => Promise<T>;

/** A replica's refusals. Redis 6 puts a script's error after other text. */
const NOT_PRIMARY = /\b(READONLY|MASTERDOWN)\b/;
/** Inside a script, the wording differs between versions of Redis. */
const DENIED = /\bNOPERM\b|ACL failure|user executing the script/;
/** The address may lead to the old primary for a while yet, and each reconnect makes every watcher read again. */
const MIN_FAILOVER_GAP_MS = 1000;

/** Keeps a connection to Redis, and replaces it when it is lost. Commands fail at once while it is down. */
export class RedisLink {
  /** The commands that have not ended, and those of them that await a reply. */
  readonly #inFlight = new Set<Promise<unknown>>();
  readonly #sent = new Set<Promise<unknown>>();
  /** Commands wait only for the first connection attempt, and for the first after a failover. */
  #attempt: Promise<void>;
  #endAttempt = ignore;
  #failover: { readonly from: RedisConnection; readonly done: Promise<void> } | undefined;
  #failedOverAt = -Infinity;
  #connection: RedisConnection | undefined;
  #prepared: RedisConnection | undefined;
  #disconnect = ignore;
  #retryTimer: NodeJS.Timeout | undefined;
  #retries = 0;
  #lastError: unknown;
  #isClosed = false;

  constructor(private readonly settings: RedisLinkOptions) {
    try {
      this.#attempt = this.#nextAttempt(this.#connect().steps);
    } catch (error) {
      // No cause is attached: a URL error carries the URL, and so its password.
      const message = `The Redis options are not valid (${messageOf(error)}). A URL looks like redis://localhost:6379.`;
      throw new PatchbayError('INVALID_CONFIG', message);
    }
  }

  async run<T>(command: RedisCommand<T>): Promise<T> {
    if (this.#isClosed) throw new PatchbayError('CLOSED', 'The Redis store is closed.');
    const running = this.#attempt.then(() => this.#sendToPrimary(command));
    return whileIn(this.#inFlight, running);
  }

  /** Waits for the commands in flight. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.allSettled(this.#inFlight);
    this.#endAttempt();
    clearTimeout(this.#retryTimer);
    this.#connection = undefined;
    this.#disconnect();
  }

  /** A command that a replica refuses has had no effect, so it is safe to send once more. No other failure shows that. */
  #sendToPrimary<T>(command: RedisCommand<T>): Promise<T> {
    let resent: Promise<T> | undefined;
    const sent = this.#send((connection) =>
      command(connection).catch((error: unknown) => {
        // Replies come in the order of their commands, so queueing here keeps that order.
        if (NOT_PRIMARY.test(messageOf(error))) resent = this.#failOver(connection)?.then(() => this.#send(command));
        throw error;
      }),
    );
    return sent.catch((error: unknown) => resent ?? Promise.reject(error));
  }

  async #send<T>(command: RedisCommand<T>): Promise<T> {
    const connection = this.#connection;
    if (!connection?.isReady() || connection !== this.#prepared) {
      throw this.#unavailable(this.#lastError ?? 'it has not answered yet');
    }
    const reply = whileIn(this.#sent, this.#withinTimeout(connection, command(connection)));
    return reply.catch((error: unknown) => Promise.reject(this.#unavailable(error)));
  }

  /** Replaces a connection to a server that is no longer the primary. It gives `undefined` if it is too soon for that. */
  #failOver(from: RedisConnection): Promise<void> | undefined {
    if (from !== this.#connection) return undefined;
    if (this.#failover?.from === from) return this.#failover.done;
    if (performance.now() - this.#failedOverAt < MIN_FAILOVER_GAP_MS) return undefined;
    const reconnect = async (): Promise<void> => {
      // Closing now would leave the outcome of the other commands unknown.
      while (this.#sent.size > 0) await Promise.allSettled(this.#sent);
      this.#replace(from, 'the primary has changed');
      await this.#nextAttempt(from.steps);
      this.#failedOverAt = performance.now();
    };
    const done = reconnect();
    this.#failover = { from, done };
    // One step later than `done`, so that new commands follow the refused ones.
    this.#attempt = done.then(ignore);
    return done;
  }

  #nextAttempt(steps: number): Promise<void> {
    const outcome = new Promise<void>((resolve) => (this.#endAttempt = resolve));
    return settledWithin(outcome, this.settings.timeout * steps);
  }

  /** A timeout replaces the connection, since a socket whose peer has vanished can stay open for many minutes. */
  async #withinTimeout<T>(connection: RedisConnection, command: Promise<T>): Promise<T> {
    let isSettled = false;
    const reply = command.finally(() => {
      isSettled = true;
    });
    // Start timing after the command is written, so that a busy event loop is not mistaken for a stalled Redis.
    await settledWithin(reply, 0);
    if (!isSettled) await settledWithin(reply, this.settings.timeout);
    if (!isSettled) await nextTurn();
    if (isSettled) return reply;

    const stall = new Error(`no answer within the timeout of ${this.settings.timeout} ms`);
    this.#replace(connection, stall);
    throw stall;
  }

  #connect(): RedisConnection {
    const controller = new AbortController();
    setMaxListeners(0, controller.signal);
    this.#disconnect = () => controller.abort();
    const connection = this.settings.connect({
      signal: controller.signal,
      timeout: this.settings.timeout,
      retries: this.#retries,
      onReady: () => void this.#prepare(connection).catch((error: unknown) => this.#replace(connection, error)),
      onError: (error) => {
        // The client subscribes again by itself. If that is denied, its other connection must not go on alone.
        if (DENIED.test(messageOf(error))) this.#replace(connection, error);
        else if (connection === this.#connection) this.#noteFailure(error);
      },
      onLost: (error) => this.#replace(connection, error),
    });
    this.#connection = connection;
    return connection;
  }

  async #prepare(connection: RedisConnection): Promise<void> {
    if (connection !== this.#connection) return;
    await this.#withinTimeout(connection, this.settings.prepare(connection));
    if (connection !== this.#connection) return;
    this.#prepared = connection;
    this.#retries = 0;
    this.#endAttempt();
    this.settings.onReady();
  }

  #noteFailure(error: unknown): void {
    this.#lastError = error;
    this.#endAttempt();
  }

  #replace(connection: RedisConnection, error: unknown): void {
    if (connection !== this.#connection) return;
    this.#noteFailure(error);
    this.#connection = undefined;
    this.#disconnect();
    this.#retryTimer = setTimeout(() => this.#connect(), reconnectDelayMs(this.#retries++));
  }

  #unavailable(cause: unknown): PatchbayError {
    // Node reports a failure on each address of a host as one error with no message.
    const reason = messageOf(cause instanceof AggregateError ? cause.errors[0] : cause);
    const advice = DENIED.test(reason) ? ` (${this.settings.aclAdvice})` : '';
    return new PatchbayError('CONNECT_FAILED', `Cannot use Redis: ${reason}${advice}`, { cause });
  }
}

/** Keeps a promise in a set until it settles. */
function whileIn<T>(set: Set<Promise<unknown>>, promise: Promise<T>): Promise<T> {
  set.add(promise);
  return promise.finally(() => set.delete(promise));
}
