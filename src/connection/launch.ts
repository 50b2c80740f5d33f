import type { Progress } from '@modelcontextprotocol/sdk/types.js';
import type { RequestOptions } from '../contracts/calls.js';
import { messageOf, type PatchbayError } from '../contracts/errors.js';
import type { Connector, Reply, ServerProfile, Session, SessionEvents, SessionRequest } from '../contracts/session.js';
import { Bag } from '../support/bag.js';
import { ignore, onAbort } from '../support/waiting.js';
import { Deadline } from './clock.js';
import type { ServerContext } from './server-context.js';

export type Request = Pick<SessionRequest, 'method' | 'params' | 'tool'>;

/** The requests that do a server's real work, and so may report progress. */
const PROGRESS_METHODS = new Set(['tools/call', 'prompts/get', 'resources/read']);

/** One session with a server, from its opening to its end, with a deadline on each request. It is never reused. */
export class Launch {
  readonly #server: ServerContext;
  readonly #ending = new AbortController();
  readonly #replies = new Bag<Reply>();
  #opening: Promise<Session> | undefined;
  #session: Session | undefined;
  #onDrained: (() => void) | undefined;
  #closing: Promise<void> | undefined;

  constructor(server: ServerContext) {
    this.#server = server;
  }

  /** Aborts when the launch is closed. */
  get signal(): AbortSignal {
    return this.#ending.signal;
  }

  get profile(): ServerProfile {
    return this.#session?.profile ?? { capabilities: {} };
  }

  async open(connector: Connector, events: SessionEvents, lastVerdict: string | undefined): Promise<void> {
    this.signal.throwIfAborted();
    const server = this.#server;
    this.#opening = connector.open(server.settings.config, {
      transport: server.transportContext(this.signal),
      handlers: server.environment.handlers,
      events,
      lastVerdict,
      startTimer(ms, onExpired) {
        const deadline = new Deadline(server.clock, ms, Infinity, onExpired);
        return () => deadline.stop();
      },
    });
    this.#session = await this.#opening;
  }

  async request({ method, params, tool }: Request, options: RequestOptions = {}): Promise<unknown> {
    const server = this.#server;
    const { signal, onElicitation, timeout = server.settings.timeout } = options;
    if (signal?.aborted) throw server.aborted(signal.reason);
    if (!this.#session || this.#closing) throw this.signal.reason;

    const total = server.settings.config.maxTotalTimeout ?? Math.max(timeout, server.settings.maxTotalTimeout);
    const deadline = new Deadline(server.clock, timeout, total, (bound) => {
      const cause = bound === 'silence' ? `timeout, ${timeout} ms of silence` : `total timeout, ${total} ms`;
      const option = bound === 'silence' ? 'timeout' : 'maxTotalTimeout';
      reply.cancel(server.error('TIMEOUT', `${method} reached its ${cause}. Raise "${option}" if it needs longer.`));
    });
    const onProgress = (progress: Progress): void => {
      deadline.extend();
      try {
        options.onProgress?.(progress);
      } catch (error) {
        server.logger.warn(`An onProgress callback threw: ${messageOf(error)}`);
      }
    };
    const reply = this.#session.request({
      method,
      params,
      tool,
      onElicitation,
      onProgress: PROGRESS_METHODS.has(method) ? onProgress : undefined,
    });
    const place = this.#replies.add(reply);
    const stopWatching = signal ? onAbort(signal, () => reply.cancel(server.aborted(signal.reason))) : ignore;
    try {
      return await reply.result;
    } finally {
      deadline.stop();
      stopWatching();
      this.#replies.delete(place);
      if (this.#replies.size === 0) this.#onDrained?.();
    }
  }

  /** Closes once the requests under way have settled: each may yet be answered, or prove to be undelivered. */
  async retire(reason: PatchbayError): Promise<void> {
    if (this.#replies.size > 0) await new Promise<void>((resolve) => (this.#onDrained = resolve));
    await this.close(reason);
  }

  /** Fails the requests under way with `reason`, and resolves when nothing of the session is left. */
  close(reason: PatchbayError): Promise<void> {
    if (!this.#closing) {
      this.#closing = Promise.resolve(this.#opening).then((session) => session?.close(), ignore);
      for (const reply of this.#replies.items) reply.cancel(reason);
      // Later than the cancellations, so that a transport which stops at the signal has already sent them.
      this.#ending.abort(reason);
    }
    return this.#closing;
  }
}
