import { hashOf, isRecord, isResponse, stringifyExactly, withBigInts } from '../../../src/plugin/index.js';
import { ignore } from '../../shared/errors.js';
import { isMessage, type RpcId, type RpcMessage } from './messages.js';
import { Scanner } from './scanner.js';

const MIN_REMEMBERED = 2048;
/** How long after a send a request or notification that was nested in the sent message counts as a logged copy. */
const LOG_DELAY_MS = 1000;
/** Whether the JSON has a second `jsonrpc`, or an escape that could spell one. */
const mayHoldAMessage = (json: string): boolean =>
  json.includes('jsonrpc', json.indexOf('jsonrpc') + 1) || json.includes('\\\\u00');

/** A map that keeps at least its newest `MIN_REMEMBERED` entries, and at most twice as many. */
class Recent<Key, Value> {
  #newer = new Map<Key, Value>();
  #older = new Map<Key, Value>();

  get isEmpty(): boolean {
    return this.#newer.size === 0;
  }

  get(key: Key): Value | undefined {
    return this.#newer.get(key) ?? this.#older.get(key);
  }

  set(key: Key, value: Value): void {
    if (this.#newer.size === MIN_REMEMBERED) [this.#older, this.#newer] = [this.#newer, new Map()];
    this.#newer.set(key, value);
  }
}

/** A key that is the same however the message is printed, even by a child that rounds large integers. */
export function fingerprintOf(message: RpcMessage): string {
  const exact = withBigInts(message);
  const { id, method, params, result, error } = exact === message ? message : JSON.parse(stringifyExactly(exact));
  return hashOf([id, method, params, result, error]);
}

/** What was written to a child, so that a log which repeats it is not mistaken for the child's own message. */
export class SentMessages {
  /** The requests that are not answered yet, with their methods. */
  readonly awaited = new Map<unknown, string>();
  /** The methods of the latest requests, answered or not. */
  readonly #requests = new Recent<unknown, string>();
  /** Notifications and responses. */
  readonly #others = new Recent<string, boolean>();
  /** Messages that were nested in ours, as in a tool's arguments, each with the outer message's id and time. */
  readonly #enclosed = new Recent<string, { id: unknown; sentAt: number }>();
  /** The ids of the responses in `#others` and `#enclosed`, so that other responses need not be hashed. */
  readonly #responseIds = new Recent<unknown, true>();
  /** How the child has printed its copies of our requests: on a line of their own (bare), after text, or both. */
  readonly #echoIsBare = new Set<boolean>();
  #responseIsBare = true;

  add(message: RpcMessage, json: string): void {
    const { id, method, params } = message;
    if (method !== undefined && id !== undefined) {
      this.awaited.set(id, method);
      this.#requests.set(id, method);
    } else {
      this.#remember(this.#others, JSON.parse(json) as RpcMessage, true);
    }
    if (method === 'notifications/cancelled' && isRecord(params)) this.awaited.delete(params.requestId);
    if (mayHoldAMessage(json)) this.#findEnclosed(id, Object.values(JSON.parse(json) as object));
  }

  /** The id of the awaited request that a response's `id` names. Some servers turn a number into a string. */
  awaitedId(id: unknown): RpcId | undefined {
    if (this.awaited.has(id)) return id as RpcId;
    return typeof id === 'string' && this.awaited.has(Number(id)) ? Number(id) : undefined;
  }

  /** Records the child's real response to a request, and whether it had a line to itself. */
  noteResponse(id: unknown, isBare: boolean): void {
    if (this.awaited.delete(id) || this.awaited.delete(this.awaitedId(id))) this.#responseIsBare = isBare;
  }

  isEcho(message: RpcMessage, isBare: boolean): boolean {
    const { id, method } = message;
    const isReply = isResponse(message);
    if (isReply && (this.#responseIds.isEmpty || !this.#responseIds.get(id))) return false;
    if (!isReply && id !== undefined && (this.awaited.get(id) ?? this.#requests.get(id)) === method) {
      // Each side numbers its own requests, and both may ping.
      if (method === 'ping') return this.#isPrintedLikeAnEcho(isBare);
      this.#echoIsBare.add(isBare);
      return true;
    }
    if (this.#others.isEmpty && this.#enclosed.isEmpty) return false;
    const fingerprint = fingerprintOf(message);
    const outer = this.#enclosed.get(fingerprint);
    if (outer && isReply) return true;
    const isFresh = outer && (this.awaited.has(outer.id) || performance.now() - outer.sentAt < LOG_DELAY_MS);
    // All `list_changed` notifications look alike, and a needless re-list does less harm than a missed one.
    if (isFresh && !(isBare && method?.endsWith('/list_changed'))) return true;
    if (!this.#others.get(fingerprint)) return false;
    // An empty result is the one message that both sides are likely to send, word for word.
    const isEmptyResult = isRecord(message.result) && Object.keys(message.result).length === 0;
    if (!isEmptyResult) return true;
    // If copies and responses are printed alike, the first counts as the copy and the second as the response.
    if (isBare === this.#responseIsBare) this.#others.set(fingerprint, false);
    return this.#isPrintedLikeAnEcho(isBare);
  }

  #isPrintedLikeAnEcho(isBare: boolean): boolean {
    return this.#echoIsBare.has(isBare) || (!isBare && this.#responseIsBare);
  }

  #remember<Value>(kind: Recent<string, Value>, message: RpcMessage, value: Value): void {
    kind.set(fingerprintOf(message), value);
    if (isResponse(message)) this.#responseIds.set(message.id, true);
  }

  #findEnclosed(id: unknown, parts: unknown[]): void {
    const outer = { id, sentAt: performance.now() };
    const scan = (text: string): void => {
      const add = (value: object): void => void parts.push(value);
      const scanner = new Scanner({ message: add, otherObject: add, oversize: ignore }, Infinity);
      scanner.push(Buffer.from(text));
      scanner.settle();
    };
    while (parts.length > 0) {
      const part = parts.pop();
      if (isMessage(part)) this.#remember(this.#enclosed, part, outer);
      if (typeof part === 'string' && part.includes('{')) scan(part);
      if (typeof part !== 'object' || part === null) continue;
      for (const [key, value] of Object.entries(part)) parts.push(key, value);
    }
  }
}
