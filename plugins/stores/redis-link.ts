import { setImmediate as nextTurn } from 'node:timers/promises';
import { createClient, type RedisClientOptions } from 'redis';
import { messageOf, PatchbayError } from '../../src/contracts/errors.js';
import { backoffMs, ignore, settledWithin } from '../../src/support/waiting.js';

export type RedisClient = ReturnType<typeof openClient>;

export interface LinkSettings {
  readonly client: RedisClientOptions;
  readonly timeout: number;
  /** Called after each connect and reconnect. */
  onReady(): void;
  /** Called when Redis has stopped answering on a connection that is still open. */
  onStall(): void;
}

/** One connection that reconnects for as long as it is open, and fails a command at once while it is down. */
export class RedisLink {
  readonly #settings: LinkSettings;
  readonly #inFlight = new Set<Promise<unknown>>();
  /** Commands wait for the outcome of the first attempt to connect, and for no later one. */
  readonly #firstAttempt: Promise<void>;
  #client: RedisClient;
  #lastError: unknown;
  #isClosed = false;

  constructor(settings: LinkSettings) {
    this.#settings = settings;
    this.#client = this.#connect();
    const outcome = new Promise((resolve) => this.#client.once('ready', resolve).once('error', resolve));
    this.#firstAttempt = settledWithin(outcome, settings.timeout);
  }

  get isReady(): boolean {
    return this.#client.isReady;
  }

  async run<T>(command: (client: RedisClient) => Promise<T>): Promise<T> {
    if (this.#isClosed) throw new PatchbayError('CLOSED', 'The Redis store is closed.');
    const running = this.#send(command);
    this.#inFlight.add(running);
    return running.finally(() => this.#inFlight.delete(running));
  }

  /** Starts afresh: a connection whose peer has vanished can stay open for many minutes. */
  reconnect(): void {
    this.#disconnect();
    if (!this.#isClosed) this.#client = this.#connect();
  }

  /** Commands that were given already are finished first. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.allSettled(this.#inFlight);
    this.#disconnect();
  }

  async #send<T>(command: (client: RedisClient) => Promise<T>): Promise<T> {
    await this.#firstAttempt;
    const client = this.#client;
    if (!client.isReady) throw unavailable(this.#lastError ?? 'it has not answered yet');
    let isSettled = false;
    const reply = command(client).finally(() => {
      isSettled = true;
    });
    // The clock starts once the command has been written, so that a busy process is not taken for a stalled Redis.
    await settledWithin(reply, 0);
    if (!isSettled) await settledWithin(reply, this.#settings.timeout);
    if (!isSettled) await nextTurn();
    if (isSettled) return reply.catch((error: unknown) => Promise.reject(unavailable(error)));

    const stall = `no answer within the timeout of ${this.#settings.timeout} ms`;
    if (client === this.#client) {
      this.#lastError = stall;
      this.reconnect();
      this.#settings.onStall();
    }
    throw unavailable(stall);
  }

  #connect(): RedisClient {
    const client = openClient(this.#settings.client);
    client.on('error', (error: unknown) => {
      this.#lastError = error;
    });
    client.on('ready', () => this.#settings.onReady());
    client.connect().catch(ignore);
    return client;
  }

  #disconnect(): void {
    if (this.#client.isOpen) this.#client.destroy();
  }
}

// The client's type is too deep to spell out, and differs between its major versions.
function openClient(options: RedisClientOptions) {
  const socket = { reconnectStrategy: (retries: number) => backoffMs(retries + 1, 50, 1000), ...options.socket };
  try {
    return createClient({ ...options, socket, disableOfflineQueue: true } as Parameters<typeof createClient>[0]);
  } catch (error) {
    // No cause is attached: a URL error carries the URL, and so its password.
    const message = `The Redis options are not valid (${messageOf(error)}). A URL looks like redis://localhost:6379.`;
    throw new PatchbayError('INVALID_CONFIG', message);
  }
}

function unavailable(cause: unknown): PatchbayError {
  // Node reports a failure on each address of a host as one error with no message.
  const reason = messageOf(cause instanceof AggregateError ? cause.errors[0] : cause);
  return new PatchbayError('CONNECT_FAILED', `Cannot use Redis: ${reason}`, { cause });
}
