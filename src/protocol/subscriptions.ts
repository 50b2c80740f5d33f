import type { ServerCapabilities } from '@modelcontextprotocol/sdk/types.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import { LIST_KINDS, type ListKind, METHOD_NOT_FOUND } from '../contracts/protocol.js';
import { isRecord } from '../support/json/json.js';
import { backoffMs, ignore, settledWithin } from '../support/async/waiting.js';
import { rpcErrorOf } from './failures.js';
import { notNeeded, type Params, Request } from './request.js';
import type { SessionContext } from './session.js';

/** A server that never acknowledges must not keep its tools from being listed. */
const FIRST_WAIT_MS = 2000;
const ACKNOWLEDGE_MS = 10_000;
/** A stream that lasted this long was healthy, and its end starts the backoff afresh. */
const HEALTHY_MS = 10_000;

interface Stream {
  readonly request: Request;
  /** The notifications that the server agreed to send. */
  readonly agreed: Params;
  readonly refusedUris: ReadonlySet<string>;
  readonly closed: Promise<unknown>;
}

/** Keeps one `subscriptions/listen` stream open for a server's list changes and all its watched resources. */
export class Subscriptions {
  /** Resolves when the first stream is open, or is not worth waiting for. */
  readonly opened: Promise<void>;
  readonly #send: (request: Request) => Promise<unknown>;
  readonly #capabilities: ServerCapabilities;
  readonly #context: SessionContext;
  readonly #forgetReads: () => void;
  readonly #uris = new Set<string>();
  #stream: Stream | undefined;
  #latest: Promise<void> = Promise.resolve();
  #isQueued = false;
  #missedChanges = false;
  #failures = 0;
  #retry: NodeJS.Timeout | undefined;
  #isStopped = false;

  /** `forgetReads` is called when updates to resources may have gone unheard. */
  constructor(
    send: (request: Request) => Promise<unknown>,
    capabilities: ServerCapabilities,
    context: SessionContext,
    forgetReads: () => void,
  ) {
    this.#send = send;
    this.#capabilities = capabilities;
    this.#context = context;
    this.#forgetReads = forgetReads;
    let isOpen = false;
    const opening = this.#reopen().then(() => (isOpen = true));
    this.opened = settledWithin(opening, FIRST_WAIT_MS).then(() => {
      // The lists will be read before the stream is open, so they are read again once it is.
      if (!isOpen) this.#missedChanges = true;
    });
  }

  /** Whether the server has agreed to announce changes to this list. */
  announces(kind: ListKind): boolean {
    return Boolean(this.#stream?.agreed[`${kind}ListChanged`]);
  }

  async watch(uri: string, isWatched: boolean): Promise<void> {
    if (isWatched) this.#uris.add(uri);
    else this.#uris.delete(uri);
    await this.#reopen();
    if (isWatched && this.#stream?.refusedUris.has(uri)) throw new Error('The server did not agree to it.');
  }

  /** Opens a separate stream for one task. It is not reopened if it drops, since the task is also polled. */
  listenToTask(taskId: string): () => void {
    const request = new Request('subscriptions/listen', { notifications: { taskIds: [taskId] } });
    request.onAcknowledged = ignore;
    this.#send(request).catch(ignore);
    return () => request.cancel(notNeeded());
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
    const kinds = LIST_KINDS.filter((kind) => this.#capabilities[kind]?.listChanged);
    const filter = {
      ...Object.fromEntries(kinds.map((kind) => [`${kind}ListChanged`, true])),
      ...(this.#uris.size > 0 && { resourceSubscriptions: [...this.#uris] }),
    };
    const old = this.#stream;
    try {
      this.#stream = Object.keys(filter).length > 0 ? await this.#listen(filter) : undefined;
    } catch (error) {
      this.#context.transport.logger.debug(`Could not listen for changes: ${messageOf(error)}`);
      if (rpcErrorOf(error)?.code !== METHOD_NOT_FOUND) this.#retryLater();
      return;
    }
    old?.request.cancel(notNeeded());
    // A server that agrees to none of the filter ends the stream at once, and would do so again.
    if (this.#stream && Object.keys(this.#stream.agreed).length > 0) void this.#follow(this.#stream);
    if (!this.#missedChanges) return;
    this.#forgetReads();
    for (const kind of kinds) this.#context.events.listChanged(kind);
    this.#missedChanges = false;
  }

  /** Resolves when the server has acknowledged the stream. */
  #listen(notifications: { resourceSubscriptions?: string[] }): Promise<Stream> {
    const request = new Request('subscriptions/listen', { notifications });
    const late = (): void => request.cancel(new PatchbayError('TIMEOUT', 'It was not acknowledged.'));
    const timer = setTimeout(late, ACKNOWLEDGE_MS).unref();
    return new Promise<Stream>((resolve, reject) => {
      request.onAcknowledged = (params) => {
        const agreed = isRecord(params.notifications) ? params.notifications : {};
        const refusedUris = new Set(notifications.resourceSubscriptions);
        for (const uri of [agreed.resourceSubscriptions].flat()) refusedUris.delete(uri as string);
        resolve({ request, agreed, refusedUris, closed });
      };
      const closed = Promise.resolve()
        .then(() => this.#send(request))
        .then(() => reject(new Error('It ended before it was acknowledged.')), reject);
    }).finally(() => clearTimeout(timer));
  }

  async #follow(stream: Stream): Promise<void> {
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
