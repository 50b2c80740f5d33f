import type { ServerCapabilities } from '@modelcontextprotocol/sdk/types.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import { LIST_KINDS, type ListKind, METHOD_NOT_FOUND } from '../contracts/protocol.js';
import { Semaphore } from '../support/async/semaphore.js';
import { backoffMs, ignore, onAbort, settledWithin } from '../support/async/waiting.js';
import { isRecord } from '../support/json/json.js';
import { rpcErrorOf } from './failures.js';
import { notNeeded, type Params, Request } from './request.js';
import type { SessionContext } from './session.js';

/** A server that never acknowledges must not keep its tools from being listed. */
const FIRST_WAIT_MS = 2000;
const ACKNOWLEDGE_MS = 10_000;
/** A stream that lasted this long was healthy, and its end resets the backoff. */
const HEALTHY_MS = 10_000;
/** Adding or ending a watch sends its stream's whole filter again, so this bounds what that costs. */
export const URIS_PER_STREAM = 500;
/** Over HTTP each stream holds a socket. When all are full, they take more URIs each. */
const MAX_RESOURCE_STREAMS = 8;
/** Further tasks are only polled. */
const MAX_TASK_STREAMS = 32;
/** How many requests that change subscriptions may await a server's answer, unless its `maxConcurrent` is lower. */
export const MAX_SUBSCRIBING = 8;

/** The session to which the streams belong. They end when its transport's signal aborts. */
interface ListeningSession {
  readonly context: SessionContext;
  send(request: Request): Promise<unknown>;
  /** Called when resource updates may have been missed. */
  forgetReads(): void;
}

interface ListenStream {
  readonly request: Request;
  /** The notifications that the server agreed to send. */
  readonly agreed: Params;
  readonly refusedUris: ReadonlySet<string>;
  readonly closed: Promise<unknown>;
}

/** The `subscriptions/listen` streams for a server's list changes, watched resources and tasks. */
export class Subscriptions {
  /** Resolves when the stream for list changes is open, or is not worth waiting for. */
  readonly opened: Promise<void>;
  /** The first stream also carries the list changes. */
  readonly #keepers: [StreamKeeper, ...StreamKeeper[]];
  readonly #openings: Semaphore;
  #urisPerStream = URIS_PER_STREAM;
  #taskStreams = 0;

  constructor(
    private readonly session: ListeningSession,
    capabilities: ServerCapabilities,
  ) {
    const kinds = LIST_KINDS.filter((kind) => capabilities[kind]?.listChanged);
    const { maxConcurrent = Infinity } = session.context.config;
    this.#openings = new Semaphore(Math.min(maxConcurrent, MAX_SUBSCRIBING));
    this.#keepers = [new StreamKeeper(session, kinds, this.#openings)];
    this.opened = this.#keepers[0].open();
  }

  announces(kind: ListKind): boolean {
    return this.#keepers[0].announces(kind);
  }

  async watch(uri: string, isWatched: boolean): Promise<void> {
    const keeper = this.#keepers.find(({ uris }) => uris.has(uri)) ?? this.#keeperWithRoom();
    await keeper.watch(uri, isWatched);
  }

  /** Opens a separate stream for one task. It is not reopened if it drops, since the task is also polled. */
  listenToTask(taskId: string): () => void {
    if (this.#taskStreams >= MAX_TASK_STREAMS) return ignore;
    this.#taskStreams++;
    const request = new Request('subscriptions/listen', { notifications: { taskIds: [taskId] } });
    request.onAcknowledged = ignore;
    void this.session
      .send(request)
      .catch(ignore)
      .then(() => this.#taskStreams--);
    return () => request.cancel(notNeeded());
  }

  #keeperWithRoom(): StreamKeeper {
    const found = this.#keepers.find(({ uris }) => uris.size < this.#urisPerStream);
    if (found) return found;
    if (this.#keepers.length < MAX_RESOURCE_STREAMS)
      this.#keepers.push(new StreamKeeper(this.session, [], this.#openings));
    else this.#urisPerStream += URIS_PER_STREAM;
    return this.#keeperWithRoom();
  }
}

/** Keeps one stream open for some list changes and resources, and reopens it when it drops or its filter changes. */
class StreamKeeper {
  readonly uris = new Set<string>();
  #stream: ListenStream | undefined;
  #latest: Promise<void> = Promise.resolve();
  #isQueued = false;
  #missedChanges = false;
  #failures = 0;
  #retry: NodeJS.Timeout | undefined;

  constructor(
    private readonly session: ListeningSession,
    private readonly kinds: readonly ListKind[],
    private readonly openings: Semaphore,
  ) {
    onAbort(session.context.transport.signal, () => clearTimeout(this.#retry));
  }

  async open(): Promise<void> {
    let isOpen = false;
    const opening = this.#reopen().then(() => (isOpen = true));
    await settledWithin(opening, FIRST_WAIT_MS);
    // The lists will be read before the stream is open, so they are read again once it is.
    if (!isOpen) this.#missedChanges = true;
  }

  announces(kind: ListKind): boolean {
    return Boolean(this.#stream?.agreed[`${kind}ListChanged`]);
  }

  async watch(uri: string, isWatched: boolean): Promise<void> {
    if (isWatched) this.uris.add(uri);
    else this.uris.delete(uri);
    await this.#reopen();
    if (isWatched && this.#stream?.refusedUris.has(uri)) throw new Error('The server did not agree to it.');
  }

  /** A stream's filter is fixed, so a change needs a new one. Changes made together share it. */
  #reopen(): Promise<void> {
    if (!this.#isQueued) this.#latest = this.#latest.then(() => this.openings.run(() => this.#replaceStream(), {}));
    this.#isQueued = true;
    return this.#latest;
  }

  async #replaceStream(): Promise<void> {
    this.#isQueued = false;
    const { transport, events, steps } = this.session.context;
    clearTimeout(this.#retry);
    if (transport.signal.aborted) return;
    const filter = {
      ...Object.fromEntries(this.kinds.map((kind) => [`${kind}ListChanged`, true])),
      ...(this.uris.size > 0 && { resourceSubscriptions: [...this.uris] }),
    };
    const old = this.#stream;
    try {
      this.#stream =
        Object.keys(filter).length > 0 ? await steps.rateLimit.run('stream', () => this.#listen(filter)) : undefined;
    } catch (error) {
      transport.logger.debug(`Could not listen for changes: ${messageOf(error)}`);
      if (rpcErrorOf(error)?.code !== METHOD_NOT_FOUND) this.#retryLater();
      return;
    }
    old?.request.cancel(notNeeded());
    // A server that accepts no part of the filter ends the stream at once, and would do so again.
    if (this.#stream && Object.keys(this.#stream.agreed).length > 0) void this.#follow(this.#stream);
    if (!this.#missedChanges) return;
    this.session.forgetReads();
    for (const kind of this.kinds) events.listChanged(kind);
    this.#missedChanges = false;
  }

  /** Resolves when the server has acknowledged the stream. */
  #listen(notifications: { resourceSubscriptions?: string[] }): Promise<ListenStream> {
    const request = new Request('subscriptions/listen', { notifications });
    const expire = (): void => request.cancel(new PatchbayError('TIMEOUT', 'It was not acknowledged.'));
    const timer = setTimeout(expire, ACKNOWLEDGE_MS).unref();
    return new Promise<ListenStream>((resolve, reject) => {
      request.onAcknowledged = (params) => {
        const agreed = isRecord(params.notifications) ? params.notifications : {};
        const refusedUris = new Set(notifications.resourceSubscriptions);
        for (const uri of [agreed.resourceSubscriptions].flat()) refusedUris.delete(uri as string);
        resolve({ request, agreed, refusedUris, closed });
      };
      const closed = Promise.resolve()
        .then(() => this.session.send(request))
        .then(() => reject(new Error('It ended before it was acknowledged.')), reject);
    }).finally(() => clearTimeout(timer));
  }

  async #follow(stream: ListenStream): Promise<void> {
    const openedAt = performance.now();
    await stream.closed;
    if (this.#stream !== stream) return;
    if (performance.now() - openedAt > HEALTHY_MS) this.#failures = 0;
    this.#retryLater();
  }

  #retryLater(): void {
    this.#missedChanges = true;
    clearTimeout(this.#retry);
    if (this.session.context.transport.signal.aborted) return;
    this.#retry = setTimeout(() => void this.#reopen(), backoffMs(++this.#failures)).unref();
  }
}
