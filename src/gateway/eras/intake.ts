import { kindOf } from '../../rpc/messages.js';
import { LinkedList } from '../../support/async/linked-list.js';
import { nextFreeTurn } from '../../support/async/slices.js';
import { ignore } from '../../support/async/waiting.js';
import type { Hold } from '../../support/budget/hold.js';
import type { Exchange } from '../session/exchange.js';
import { type ClientChannel, dispatch } from './dispatch.js';

/** After this many messages in a row, other tenants get a turn of the event loop. */
const MESSAGES_PER_TURN = 64;

interface Arrival {
  readonly messages: readonly unknown[];
  readonly hold: Hold | undefined;
  readonly release: () => void;
  next: number;
}

interface IntakeHooks {
  /** Whether a request should wait for a later `resume`. Responses and notifications wait only behind one. */
  mustWait(): boolean;
  onStarted?(exchange: Exchange): void;
  /** Called when the queue has become empty after a wait. */
  onDrained(): void;
}

/** Dispatches a client's messages in order, no faster than the event loop and the client's own reading allow. */
export class Intake {
  readonly #queue = new LinkedList<Arrival>();
  #allowance = MESSAGES_PER_TURN;
  #isRunning = false;

  constructor(
    private readonly channel: ClientChannel,
    private readonly hooks: IntakeHooks,
  ) {}

  get isEmpty(): boolean {
    return this.#queue.first === undefined;
  }

  /** Adds a message or a batch, and keeps `hold` until all of it has been dispatched. Call `resume` afterwards. */
  add(value: unknown, hold: Hold | undefined): void {
    const messages = Array.isArray(value) ? value : [value];
    if (messages.length > 0) this.#queue.push({ messages, hold, release: hold?.retain() ?? ignore, next: 0 });
  }

  readonly resume = (): void => {
    if (this.#isRunning || this.isEmpty) return;
    this.#isRunning = true;
    const needsTurn = this.#dispatchSome();
    this.#allowance = MESSAGES_PER_TURN;
    this.#isRunning = needsTurn;
    if (needsTurn) void nextFreeTurn().then(() => ((this.#isRunning = false), this.resume()));
    else if (this.isEmpty) this.hooks.onDrained();
  };

  /** Returns whether it has stopped to let the event loop run. */
  #dispatchSome(): boolean {
    for (let arrival; (arrival = this.#queue.first?.item); ) {
      const { messages, hold } = arrival;
      if (this.channel.session.isClosed) arrival.next = messages.length;
      else {
        if (this.#allowance <= 0) return true;
        if (kindOf(messages[arrival.next]) === 'request' && this.hooks.mustWait()) return false;
        const exchange = dispatch(messages[arrival.next++], hold, this.channel);
        if (exchange) this.hooks.onStarted?.(exchange);
        // A batch gets one message a turn, so that the answers to its first ones show whether the client is reading.
        this.#allowance -= messages.length > 1 ? MESSAGES_PER_TURN : 1;
      }
      if (arrival.next === messages.length) this.#queue.shift()?.release();
    }
    return false;
  }
}
