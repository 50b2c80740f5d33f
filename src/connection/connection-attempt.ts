import type { TransportConfig } from '../contracts/config.js';
import type { PatchbayError } from '../contracts/errors.js';
import { FIRST_STATELESS_VERSION } from '../contracts/protocol.js';
import { ConnectSteps } from '../protocol/connect-steps.js';
import { RateLimitQueue } from '../protocol/rate-limit.js';
import type { Request } from '../protocol/request.js';
import type { Connector, ServerInfo, Session, SessionEvents } from '../protocol/session.js';
import { LinkedList } from '../support/async/linked-list.js';
import { nextFreeTurn } from '../support/async/slices.js';
import { ignore, settledWithin } from '../support/async/waiting.js';
import type { ServerContext } from './server-context.js';

/** How long a close waits for the requests of `requestBeforeClose`. */
const LAST_REQUESTS_MS = 1000;

/** One session with a server, from its opening to its end, with a deadline on each request. It is never reused. */
export class ConnectionAttempt {
  session: Session | undefined;
  /** Whether it has been replaced, and stays open for the tasks that began on it. */
  keepsTasks = false;
  readonly steps: ConnectSteps;
  /** Whether the server's tools have been listed, which is the last step of a connect. */
  hasListedTools = false;
  /** The followers of the tasks that were last seen on it. */
  readonly #followers = new Set<object>();
  readonly #ending = new AbortController();
  readonly #requests = new LinkedList<Request>();
  readonly #lastRequests = new Set<Promise<unknown>>();
  #holds = 0;
  #opening: Promise<Session> | undefined;
  #onDrained: (() => void) | undefined;
  #closing: { readonly reason: PatchbayError; readonly closed: Promise<void> } | undefined;

  constructor(readonly server: ServerContext) {
    this.steps = new ConnectSteps(this.#newRateLimitQueue());
  }

  get signal(): AbortSignal {
    return this.#ending.signal;
  }

  get serverInfo(): ServerInfo {
    return this.session?.serverInfo ?? { capabilities: {} };
  }

  get isStateless(): boolean {
    return (this.serverInfo.protocolVersion ?? '') >= FIRST_STATELESS_VERSION;
  }

  /** A `headers` function may give each caller a limit of its own, which must not hold up the others. */
  get rateLimit(): RateLimitQueue {
    const hasCallers = this.hasListedTools && typeof this.server.settings.config.headers === 'function';
    return hasCallers ? this.#newRateLimitQueue() : this.steps.rateLimit;
  }

  get isBusy(): boolean {
    return this.#requests.first !== undefined || this.#holds > 0 || (this.keepsTasks && this.#followers.size > 0);
  }

  async open(
    connector: Connector,
    config: TransportConfig,
    events: SessionEvents,
    negotiatedEra: string | undefined,
  ): Promise<void> {
    this.signal.throwIfAborted();
    const { server } = this;
    const { settings, features, clock } = server;
    this.#opening = connector.open({
      config,
      get timeout() {
        return server.settings.timeout;
      },
      maxTotalTimeout: settings.maxTotalTimeout,
      transport: {
        ...server.transportContext(this.signal),
        waitOutRateLimit: (send) => this.rateLimit.run('stream', send),
      },
      steps: this.steps,
      features,
      events,
      clock,
      negotiatedEra,
    });
    this.session = await this.#opening;
  }

  async request(request: Request): Promise<unknown> {
    request.throwIfCancelled();
    if (!this.session || this.#closing) throw this.#closing?.reason;
    const deadline = (request.deadline = this.server.deadlineFor(request));
    const link = this.#requests.push(request);
    try {
      return await this.session.request(request);
    } finally {
      deadline.stop();
      this.#requests.delete(link);
      this.#checkDrained();
    }
  }

  /** Calls `send` once the server's rate limit has room, if the connection's own requests have just used that up. */
  whenAdmitted(request: Request, send: () => Promise<unknown>): Promise<unknown> {
    const { rateLimit } = this.steps;
    const waitMs = rateLimit.refusesForMs;
    if (waitMs === 0 || waitMs > (request.timeout ?? this.server.settings.timeout)) return send();
    const release = this.hold();
    return rateLimit.awaitRoom(request.signal).then(send).finally(release);
  }

  /** Sends a request that `close` briefly waits for, such as a task's cancellation. */
  requestBeforeClose(request: Request): Promise<unknown> {
    const answered = this.request(request);
    const settled: Promise<unknown> = answered.catch(ignore).then(() => this.#lastRequests.delete(settled));
    this.#lastRequests.add(settled);
    return answered;
  }

  /** Notes a task that runs in this session, until the returned function is called. */
  addTask(follower: object): () => void {
    this.#followers.add(follower);
    return () => {
      this.#followers.delete(follower);
      this.#checkDrained();
    };
  }

  /** Keeps it from retiring, for a call that has yet to be sent, until the returned function is called. */
  hold(): () => void {
    this.#holds++;
    return () => {
      this.#holds--;
      this.#checkDrained();
    };
  }

  /** Closes after the open requests have settled, since each may still be answered or fail as not delivered. */
  async retire(reason: PatchbayError): Promise<void> {
    for (const request of this.#requests.items) if (request.isStream) request.cancel(reason);
    do {
      if (this.isBusy) await new Promise<void>((resolve) => (this.#onDrained = resolve));
      // The last answer may be a task, whose follower has yet to be added.
      if (this.keepsTasks) await nextFreeTurn();
    } while (this.keepsTasks && this.isBusy);
    await this.close(reason);
  }

  /** Fails the open requests with `reason`, and resolves when the session has closed. */
  close(reason: PatchbayError): Promise<void> {
    if (!this.#closing) {
      let onClosed: (closed: Promise<void>) => void = ignore;
      this.#closing = { reason, closed: new Promise((resolve) => (onClosed = resolve)) };
      onClosed(this.#close(reason));
    }
    return this.#closing.closed;
  }

  #newRateLimitQueue(): RateLimitQueue {
    const { clock, settings, logger } = this.server;
    return new RateLimitQueue(clock, settings.connectTimeout, this.signal, (message) => logger.debug(message));
  }

  #checkDrained(): void {
    if (!this.isBusy) this.#onDrained?.();
  }

  async #close(reason: PatchbayError): Promise<void> {
    if (this.#lastRequests.size > 0) await settledWithin(Promise.all(this.#lastRequests), LAST_REQUESTS_MS);
    for (const request of this.#requests.items) request.cancel(reason);
    // After the cancellations, so that a transport which stops at the signal has already sent them.
    this.#ending.abort(reason);
    await this.#opening?.then((session) => session.close(), ignore);
  }
}
