import type { AsyncResource } from 'node:async_hooks';
import { messageOf } from '../contracts/errors.js';
import { currentScope, Request } from '../protocol/request.js';
import { MAX_SUBSCRIBING, URIS_PER_STREAM } from '../protocol/subscriptions.js';
import { delay } from '../support/async/waiting.js';
import { isOverBudget } from '../support/budget/budget.js';
import { quoted } from '../support/text/text.js';
import type { ConnectionAttempt } from './connection-attempt.js';

/** For one run of changes, since a server that refuses one subscription usually refuses them all. */
const MAX_WARNINGS = 20;
const RETRY_MS = 500;

/**
 * Brings one connection attempt's subscriptions in line with what is watched, a few requests at a time. A change that
 * is undone before its turn is never sent, so the queue is no longer than the lists that it reconciles.
 */
export class SubscriptionQueue {
  /** The URIs for which the latest request was a subscribe. */
  readonly #subscribed = new Set<string>();
  /** The URIs that need a request, each with the async context of its watcher, which a `headers` function may read. */
  readonly #waiting = new Map<string, AsyncResource>();
  /** A URI has one request at a time, since two could overtake each other. */
  readonly #sending = new Set<string>();
  readonly #maxSenders: number;
  #senders = 0;
  #warnings = 0;
  #isStopped = false;

  constructor(private readonly attempt: ConnectionAttempt) {
    const { maxConcurrent = Infinity } = attempt.server.settings.config;
    // On a stateless server, changes that are made together share one request, and `Subscriptions` limits those.
    this.#maxSenders = attempt.isStateless ? URIS_PER_STREAM : Math.min(maxConcurrent, MAX_SUBSCRIBING);
  }

  /** Never rejects. When the promises of all changes have resolved, the server has answered them all. */
  async set(uri: string, isWatched: boolean): Promise<void> {
    if (isWatched === this.#subscribed.has(uri)) return void this.#waiting.delete(uri);
    this.#waiting.set(uri, currentScope());
    if (this.#senders < this.#maxSenders) await this.#sendWaiting();
  }

  stop(): void {
    this.#isStopped = true;
    this.#waiting.clear();
  }

  async #sendWaiting(): Promise<void> {
    this.#senders++;
    // The iterator also visits what is added meanwhile.
    for (const [uri] of this.#waiting) {
      if (this.#sending.has(uri)) continue;
      this.#sending.add(uri);
      for (let scope; (scope = this.#waiting.get(uri)); ) {
        this.#waiting.delete(uri);
        await scope.runInAsyncScope(() => this.#toggle(uri));
      }
      this.#sending.delete(uri);
    }
    if (--this.#senders === 0) this.#warnings = 0;
  }

  /** The watcher has no way to hear of a refusal, so a request that finds no free socket is tried until one is free. */
  async #send(method: string, uri: string): Promise<unknown> {
    const { attempt } = this;
    const send = (): Promise<unknown> => attempt.request(new Request(method, { uri }));
    for (;;) {
      try {
        // On a stateless server it is the listen stream that waits out a rate limit.
        return await (attempt.isStateless ? send() : attempt.rateLimit.run('list', send));
      } catch (error) {
        if (!isOverBudget(error) || this.#isStopped) throw error;
        await delay(RETRY_MS, attempt.signal);
      }
    }
  }

  async #toggle(uri: string): Promise<void> {
    const { attempt } = this;
    const isSubscribe = !this.#subscribed.delete(uri);
    if (isSubscribe) this.#subscribed.add(uri);
    try {
      if (!attempt.serverInfo.capabilities.resources?.subscribe) throw new Error('The server offers no subscriptions.');
      await this.#send(isSubscribe ? 'resources/subscribe' : 'resources/unsubscribe', uri);
    } catch (error) {
      if (isSubscribe && !this.#isStopped && this.#warnings++ < MAX_WARNINGS)
        attempt.server.logger.warn(`Cannot watch ${quoted(uri)}: ${messageOf(error)}`);
    }
  }
}
