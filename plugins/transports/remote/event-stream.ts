import type { IncomingMessage } from 'node:http';
import { type Budget, backoffMs, MAX_TIMER_MS, NotDeliveredError, PatchbayError } from '../../../src/plugin/index.js';
import { readEvents } from '../../http/bodies.js';
import { cutShort, isRefusal, statusOf } from '../../http/failures.js';
import type { RequestCanceller } from '../../http/http-pool.js';

/** A response is abandoned after this many connections in a row end with no new event. */
const MAX_TRIES_WITHOUT_PROGRESS = 3;
/** An id is kept for as long as its stream is open, and a longer one would not fit in a header. */
const MAX_EVENT_ID_LENGTH = 16 * 1024;
/** Keeps a server that sends `retry: 0` and closes from being polled in a tight loop. */
const MIN_RETRY_MS = 50;
/** A stream that lasted this long was healthy, so its end resets the backoff. */
const HEALTHY_MS = 10_000;
/** A server may not yet have noticed that the last stream is gone, may be busy, or may await a login. */
const TRANSIENT_STATUSES = [401, 408, 409, 429];

interface StreamSource {
  readonly maxBytes: number;
  readonly budget: Budget | undefined;
  readonly canceller: RequestCanceller;
  /** False in protocol 2026-07-28, which cannot resume a stream. */
  readonly isResumable: boolean;
  open(lastEventId: string | undefined): Promise<IncomingMessage>;
  receive(data: string): void;
}

interface ListenerEvents {
  waitOutRateLimit<T>(open: () => Promise<T>): Promise<T>;
  /** Called when the stream has reopened, and the events that were sent meanwhile will not be replayed. */
  missed(): void;
  sessionGone(reason: PatchbayError): void;
  failed(error: unknown): void;
}

/** One stream of server-sent events, which may span several connections. */
export class EventStream {
  #lastEventId: string | undefined;
  #retryMs: number | undefined;

  constructor(private readonly source: StreamSource) {}

  /** Reads a request's response stream until `isAnswered`. Rejects with `TOO_LARGE` or `OUTCOME_UNKNOWN`. */
  async followReply(first: IncomingMessage, isAnswered: () => boolean): Promise<void> {
    for (let response: IncomingMessage | undefined = first, stalls = 0; ; ) {
      const before = this.#lastEventId;
      const isWhole = response !== undefined && (await this.#read(response));
      if (isAnswered()) return;
      stalls = this.#lastEventId === before ? stalls + 1 : 0;
      // A server that sends `retry` and ends the stream cleanly wants to be polled.
      const isPolled = isWhole && this.#retryMs !== undefined;
      if (!this.#lastEventId || !this.source.isResumable || (stalls >= MAX_TRIES_WITHOUT_PROGRESS && !isPolled)) {
        throw cutShort(isWhole ? 'the stream ended with no answer' : 'the connection closed');
      }
      await this.#pause(stalls, stalls > 0 ? backoffMs(stalls, 100, 1000) : 0);
      response = await this.source.open(this.#lastEventId).catch((error: unknown) => {
        if (isFinal(error) || stalls + 1 >= MAX_TRIES_WITHOUT_PROGRESS) throw cutShort(error);
        return undefined;
      });
    }
  }

  /** Keeps the stream of notifications open until it is stopped or the server says that it has none. */
  async listen(events: ListenerEvents): Promise<void> {
    const { canceller } = this.source;
    for (let failures = 0, wasOpen = false, hasGap = false; !canceller.isStopped; hasGap = true) {
      const startedAt = performance.now();
      const before = this.#lastEventId;
      try {
        let tries = 0;
        const response = await events.waitOutRateLimit(() => (tries++, this.source.open(before)));
        if ((hasGap || tries > 1) && !before) events.missed();
        wasOpen = true;
        await this.#read(response);
      } catch (error) {
        if (canceller.isStopped) return;
        events.failed(error);
        const isRefused = isFinal(error);
        if (isRefused && wasOpen && error instanceof NotDeliveredError) events.sessionGone(error);
        else if (isRefused && !before) return;
        // The server cannot resume from this event id, or would replay the event that was too large.
        if (isRefused || (error instanceof PatchbayError && error.code === 'TOO_LARGE')) this.#lastEventId = undefined;
      }
      const hasNews = this.#lastEventId !== undefined && this.#lastEventId !== before;
      failures = hasNews || performance.now() - startedAt > HEALTHY_MS ? 1 : failures + 1;
      await this.#pause(failures - 1, backoffMs(failures));
    }
  }

  #read(response: IncomingMessage): Promise<boolean> {
    return readEvents(response, this.source.maxBytes, this.source.budget, {
      onRetry: (ms) => (this.#retryMs = Math.max(ms, MIN_RETRY_MS)),
      onEvent: ({ id, event = 'message', data }) => {
        if (id !== undefined) this.#lastEventId = id.length <= MAX_EVENT_ID_LENGTH ? id : undefined;
        if (event === 'message' && data) this.source.receive(data);
      },
    });
  }

  /** Waits for the server's `retry` time. After a failure, waits at least for the backoff. */
  #pause(failures: number, backoff: number): Promise<void> {
    const ms = failures > 0 ? Math.max(this.#retryMs ?? 0, backoff) : (this.#retryMs ?? backoff);
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, Math.min(ms, MAX_TIMER_MS));
      this.source.canceller.during(() => resolve(clearTimeout(timer)));
    });
  }
}

/** Whether a stream that could not be opened would be refused again. */
function isFinal(error: unknown): boolean {
  const status = statusOf(error) ?? 500;
  return isRefusal(error) || (status < 500 && !TRANSIENT_STATUSES.includes(status));
}
