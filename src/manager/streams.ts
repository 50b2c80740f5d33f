import { injectable } from 'inversify';
import { Observable, type Subscriber } from 'rxjs';
import type * as Events from '../contracts/events.js';

/** Delivers events one at a time. A re-entrant `Subject.next` would reorder them for later subscribers. */
class EventQueue {
  readonly #deliveries: (() => void)[] = [];
  #isHeld = false;

  /** Sends `value` to the subscribers: now, or after the events that are already being delivered. */
  send<Value>(subscribers: readonly Subscriber<Value>[], value: Value): void {
    if (this.#isHeld) return void this.#deliveries.push(() => sendTo(subscribers, value));
    this.#isHeld = true;
    try {
      sendTo(subscribers, value);
    } finally {
      this.#release();
    }
  }

  complete(subscriber: Subscriber<unknown>): void {
    this.hold(() => this.#deliveries.push(() => subscriber.complete()));
  }

  /** Events that `work` raises are delivered when it is done. */
  hold<T>(work: () => T): T {
    if (this.#isHeld) return work();
    this.#isHeld = true;
    try {
      return work();
    } finally {
      this.#release();
    }
  }

  #release(): void {
    if (this.#deliveries.length > 0) {
      for (const deliver of this.#deliveries) deliver();
      this.#deliveries.length = 0;
    }
    this.#isHeld = false;
  }
}

function sendTo<Value>(subscribers: readonly Subscriber<Value>[], value: Value): void {
  for (const subscriber of subscribers) if (!subscriber.closed) subscriber.next(value);
}

export class Stream<Value> {
  readonly #subscribers = new Set<Subscriber<Value>>();
  /** A snapshot of the subscribers. A queued event keeps it, and so reaches only those who had already subscribed. */
  #recipients: Subscriber<Value>[] | undefined;
  #isComplete = false;

  constructor(private readonly queue: EventQueue) {}

  /** `false` if an event would reach nobody, and so need not be built. */
  get isObserved(): boolean {
    return this.#subscribers.size > 0;
  }

  /** A subscriber gets `current`, if given, and then the events that are raised after it subscribed. */
  observe(current?: () => Value): Observable<Value> {
    return new Observable((subscriber) => {
      this.queue.hold(() => {
        if (this.#isComplete) this.queue.complete(subscriber);
        else this.#subscribers.add(subscriber);
        this.#recipients = undefined;
        subscriber.add(() => {
          this.#subscribers.delete(subscriber);
          this.#recipients = undefined;
        });
        if (current) subscriber.next(current());
      });
    });
  }

  next(value: Value): void {
    this.queue.send((this.#recipients ??= [...this.#subscribers]), value);
  }

  /** `make` is called only if there is a subscriber. */
  emit(make: () => Value): void {
    if (this.isObserved) this.next(make());
  }

  complete(): void {
    this.#isComplete = true;
    const subscribers = [...this.#subscribers];
    this.#subscribers.clear();
    this.#recipients = undefined;
    for (const subscriber of subscribers) this.queue.complete(subscriber);
  }
}

/** All of one manager's streams. They share a queue, so the order holds across streams too. */
@injectable()
export class Streams {
  readonly #queue = new EventQueue();
  readonly tools = new Stream<readonly Events.RegisteredTool[]>(this.#queue);
  readonly toolChanges = new Stream<Events.ToolChange>(this.#queue);
  readonly servers = new Stream<readonly Events.ServerStatus[]>(this.#queue);
  readonly promptChanges = new Stream<Events.PromptChange>(this.#queue);
  readonly resourceChanges = new Stream<Events.ResourceChange>(this.#queue);
  /** A server's name, after its lists were published or withdrawn, whether or not they changed. */
  readonly published = new Stream<string>(this.#queue);
  readonly calls = new Stream<Events.CallEvent>(this.#queue);
  readonly logs = new Stream<Events.ServerLog>(this.#queue);

  /** Defers events until `work` has finished, so that no subscriber sees an inconsistent state. */
  hold<T>(work: () => T): T {
    return this.#queue.hold(work);
  }

  complete(): void {
    for (const stream of Object.values(this) as Stream<unknown>[]) stream.complete();
  }
}
