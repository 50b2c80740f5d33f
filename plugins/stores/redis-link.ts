import { setMaxListeners } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { messageOf, PatchbayError, settledWithin } from '../../src/plugin/index.js';
import { ignore } from '../shared/errors.js';
import { type RedisConnectOptions, type RedisConnection, reconnectDelayMs } from './redis-connection.js';

export interface RedisLinkOptions {
  readonly connect: (context: RedisConnectOptions) => RedisConnection;
  readonly timeout: number;
  /** Called after each connect and reconnect. */
  readonly onReady: () => void;
}

/** Keeps a connection to Redis, and replaces it when it is lost. Commands fail at once while it is down. */
export class RedisLink {
  readonly #inFlight = new Set<Promise<unknown>>();
  /** Commands wait for the first connection attempt only. */
  readonly #firstAttempt: Promise<void>;
  #endFirstAttempt = ignore;
  #connection: RedisConnection | undefined;
  #disconnect = ignore;
  #retryTimer: NodeJS.Timeout | undefined;
  #retries = 0;
  #lastError: unknown;
  #isClosed = false;

  constructor(private readonly settings: RedisLinkOptions) {
    try {
      this.#connect();
    } catch (error) {
      // No cause is attached: a URL error carries the URL, and so its password.
      const message = `The Redis options are not valid (${messageOf(error)}). A URL looks like redis://localhost:6379.`;
      throw new PatchbayError('INVALID_CONFIG', message);
    }
    const outcome = new Promise<void>((resolve) => (this.#endFirstAttempt = resolve));
    this.#firstAttempt = settledWithin(outcome, settings.timeout * (this.#connection?.steps ?? 1));
  }

  async run<T>(command: (connection: RedisConnection) => Promise<T>): Promise<T> {
    if (this.#isClosed) throw new PatchbayError('CLOSED', 'The Redis store is closed.');
    const running = this.#firstAttempt.then(() => {
      const connection = this.#connection;
      if (!connection?.isReady()) throw unavailable(this.#lastError ?? 'it has not answered yet');
      return this.#withinTimeout(connection, command(connection));
    });
    this.#inFlight.add(running);
    return running.finally(() => this.#inFlight.delete(running));
  }

  /** Waits for the commands in flight. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.allSettled(this.#inFlight);
    this.#endFirstAttempt();
    clearTimeout(this.#retryTimer);
    this.#connection = undefined;
    this.#disconnect();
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
    if (isSettled) return reply.catch((error: unknown) => Promise.reject(unavailable(error)));

    const stall = `no answer within the timeout of ${this.settings.timeout} ms`;
    this.#replace(connection, stall);
    throw unavailable(stall);
  }

  #connect(): void {
    const controller = new AbortController();
    setMaxListeners(0, controller.signal);
    this.#disconnect = () => controller.abort();
    const connection = this.settings.connect({
      signal: controller.signal,
      timeout: this.settings.timeout,
      retries: this.#retries,
      onReady: () => {
        if (connection !== this.#connection) return;
        this.#retries = 0;
        this.#endFirstAttempt();
        this.settings.onReady();
      },
      onError: (error) => {
        if (connection === this.#connection) this.#noteFailure(error);
      },
      onLost: (error) => this.#replace(connection, error),
    });
    this.#connection = connection;
  }

  #noteFailure(error: unknown): void {
    this.#lastError = error;
    this.#endFirstAttempt();
  }

  #replace(connection: RedisConnection, error: unknown): void {
    if (connection !== this.#connection) return;
    this.#noteFailure(error);
    this.#connection = undefined;
    this.#disconnect();
    if (!this.#isClosed) this.#retryTimer = setTimeout(() => this.#connect(), reconnectDelayMs(this.#retries++));
  }
}

function unavailable(cause: unknown): PatchbayError {
  // Node reports a failure on each address of a host as one error with no message.
  const reason = messageOf(cause instanceof AggregateError ? cause.errors[0] : cause);
  return new PatchbayError('CONNECT_FAILED', `Cannot use Redis: ${reason}`, { cause });
}
