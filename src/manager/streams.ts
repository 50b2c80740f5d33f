import { injectable } from 'inversify';
import { Observable, type Subscriber } from 'rxjs';
import type {
  CallEvent,
  PromptChange,
  RegisteredTool,
  ResourceChange,
  ServerLog,
  ServerStatus,
  ToolChange,
} from '../contracts/events.js';

/** Delivers events one at a time. A re-entrant `Subject.next` would reorder them for later subscribers. */
class EventQueue {
  /** How many events have been queued. */
  count = 0;
  readonly #deliveries: (() => void)[] = [];
  #isHeld = false;

  add(deliver: () => void): void {
    this.count++;
    this.hold(() => this.#deliveries.push(deliver));
  }

  /** Events that `work` raises are delivered when it is done. */
  hold(work: () => void): void {
    if (this.#isHeld) return work();
    this.#isHeld = true;
    try {
      work();
    } finally {
      for (const deliver of this.#deliveries) deliver();
      this.#deliveries.length = 0;
      this.#isHeld = false;
    }
  }
}

export class Stream<Value> {
  readonly #queue: EventQueue;
  /** The queue's count when each one subscribed. A `Subject` would scan all its subscribers to remove one. */
  readonly #subscribers = new Map<Subscriber<Value>, number>();
  #isComplete = false;

  constructor(queue: EventQueue) {
    this.#queue = queue;
  }

  /** A subscriber gets `current`, if given, and then the events raised since it came: never one still in the queue. */
  observe(current?: () => Value): Observable<Value> {
    return new Observable((subscriber) => {
      this.#queue.hold(() => {
        this.#subscribers.set(subscriber, this.#queue.count);
        subscriber.add(() => this.#subscribers.delete(subscriber));
        if (this.#isComplete) this.#queue.add(() => subscriber.complete());
        if (current) subscriber.next(current());
      });
    });
  }

  /** `make` is not called if nobody listens. */
  emit(make: () => Value): void {
    if (this.#subscribers.size === 0) return;
    const position = this.#queue.count;
    const value = make();
    this.#queue.add(() => {
      if (this.#isComplete) return;
      for (const [subscriber, joinedAt] of this.#subscribers) if (position >= joinedAt) subscriber.next(value);
    });
  }

  complete(): void {
    this.#queue.add(() => {
      this.#isComplete = true;
      for (const subscriber of this.#subscribers.keys()) this.#queue.add(() => subscriber.complete());
    });
  }
}

/** All of one manager's streams. They share a queue, so the order holds across streams too. */
@injectable()
export class Streams {
  readonly #queue = new EventQueue();
  readonly tools = new Stream<readonly RegisteredTool[]>(this.#queue);
  readonly toolChanges = new Stream<ToolChange>(this.#queue);
  readonly servers = new Stream<readonly ServerStatus[]>(this.#queue);
  readonly promptChanges = new Stream<PromptChange>(this.#queue);
  readonly resourceChanges = new Stream<ResourceChange>(this.#queue);
  readonly calls = new Stream<CallEvent>(this.#queue);
  readonly logs = new Stream<ServerLog>(this.#queue);

  /** No subscriber runs until `work` has left everything consistent. */
  hold(work: () => void): void {
    this.#queue.hold(work);
  }

  complete(): void {
    for (const stream of Object.values(this) as Stream<unknown>[]) stream.complete();
  }
}
