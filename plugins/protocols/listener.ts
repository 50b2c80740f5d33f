import type { Client, McpSubscription } from '@modelcontextprotocol/client';
import { messageOf } from '../../src/contracts/errors.js';
import { LIST_KINDS, METHOD_NOT_FOUND } from '../../src/contracts/protocol.js';
import type { SessionContext } from '../../src/contracts/session.js';
import { backoffMs, settledWithin } from '../../src/support/waiting.js';

/** A server that never acknowledges must not keep its tools from being listed. */
const FIRST_WAIT_MS = 2000;
const ACKNOWLEDGE_MS = 10_000;
/** A stream that lasted this long was healthy, and its end starts the backoff afresh. */
const HEALTHY_MS = 10_000;

/** Keeps one `subscriptions/listen` stream open for a server's list changes and all its watched resources. */
export class Listener {
  /** Resolves when the first stream is open, or is not worth waiting for. */
  readonly opened: Promise<void>;
  readonly #client: Client;
  readonly #context: SessionContext;
  readonly #forgetReads: () => void;
  readonly #uris = new Set<string>();
  #stream: McpSubscription | undefined;
  #latest: Promise<void> = Promise.resolve();
  #isQueued = false;
  #missedChanges = false;
  #failures = 0;
  #retry: NodeJS.Timeout | undefined;
  #isStopped = false;

  /** `forgetReads` is called when updates to resources may have gone unheard. */
  constructor(client: Client, context: SessionContext, forgetReads: () => void) {
    this.#client = client;
    this.#context = context;
    this.#forgetReads = forgetReads;
    let isOpen = false;
    const opening = this.#reopen().then(() => (isOpen = true));
    this.opened = settledWithin(opening, FIRST_WAIT_MS).then(() => {
      // The lists are about to be read with nobody listening.
      if (!isOpen) this.#missedChanges = true;
    });
  }

  watch(uri: string, isWatched: boolean): Promise<void> {
    if (isWatched) this.#uris.add(uri);
    else this.#uris.delete(uri);
    return this.#reopen();
  }

  stop(): void {
    this.#isStopped = true;
    clearTimeout(this.#retry);
  }

  /** A stream's filter is fixed, so a change needs a new one. Changes made together share it. */
  #reopen(): Promise<void> {
    if (!this.#isQueued) {
      this.#isQueued = true;
      this.#latest = this.#latest.then(() => this.#replaceStream());
    }
    return this.#latest;
  }

  async #replaceStream(): Promise<void> {
    this.#isQueued = false;
    clearTimeout(this.#retry);
    if (this.#isStopped) return;
    const capabilities = this.#client.getServerCapabilities();
    const kinds = LIST_KINDS.filter((kind) => capabilities?.[kind]?.listChanged);
    const filter = {
      ...Object.fromEntries(kinds.map((kind) => [`${kind}ListChanged`, true])),
      ...(this.#uris.size > 0 && { resourceSubscriptions: [...this.#uris] }),
    };
    const old = this.#stream;
    try {
      const isWanted = Object.keys(filter).length > 0;
      this.#stream = isWanted ? await this.#client.listen(filter, { timeout: ACKNOWLEDGE_MS }) : undefined;
    } catch (error) {
      this.#context.transport.logger.debug(`Could not listen for changes: ${messageOf(error)}`);
      if ((error as { code?: unknown }).code !== METHOD_NOT_FOUND) this.#retryLater();
      return;
    }
    void old?.close();
    // A server that agrees to none of the filter ends the stream at once, and would do so again.
    if (this.#stream && Object.keys(this.#stream.honoredFilter).length > 0) void this.#follow(this.#stream);
    if (!this.#missedChanges) return;
    this.#forgetReads();
    for (const kind of kinds) this.#context.events.listChanged(kind);
    this.#missedChanges = false;
  }

  async #follow(stream: McpSubscription): Promise<void> {
    const openedAt = performance.now();
    await stream.closed;
    if (this.#stream !== stream) return;
    if (performance.now() - openedAt > HEALTHY_MS) this.#failures = 0;
    this.#retryLater();
  }

  #retryLater(): void {
    this.#missedChanges = true;
    clearTimeout(this.#retry);
    if (!this.#isStopped) this.#retry = setTimeout(() => void this.#reopen(), backoffMs(++this.#failures)).unref();
  }
}
