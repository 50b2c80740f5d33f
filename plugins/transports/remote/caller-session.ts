import { AsyncResource } from 'node:async_hooks';
import type { JSONRPCMessage } from '@modelcontextprotocol/sdk/types.js';
import {
  callerKey,
  isRecord,
  isResponse,
  mayBeRenewal,
  messageOf,
  NotDeliveredError,
  PatchbayError,
} from '../../../src/plugin/index.js';
import { ignore } from '../../shared/ignore.js';
import type { HeaderMap } from '../../http/address.js';
import type { AnyMessage, RemoteTransport } from './remote-transport.js';

export type AskHeaders = () => Promise<HeaderMap>;

/** How often two callers' tokens are compared before they count as different, since one may just have been renewed. */
const MAX_COMPARISONS = 3;

/** What the sessions of one connection have in common. */
export interface SessionSource {
  /** Asks the config's function, in the present async context. */
  readonly ask: AskHeaders;
  /** The headers to which that function gives a new value each time. */
  readonly perRequest: Set<string>;
  readonly createTransport: (headers: AskHeaders) => RemoteTransport;
}

export interface SessionHandlers {
  onMessage(message: JSONRPCMessage, extra: object | undefined): void;
  onClose(reason: Error | undefined): void;
}

/** One session with a server. All that it sends carries the credentials of the caller who opened it. */
export class CallerSession {
  readonly transport: RemoteTransport;
  /** The URIs of the resources that were subscribed to in it. */
  readonly watched = new Set<unknown>();
  /** From the server's answer to `initialize`. */
  instructions: unknown;
  readonly #source: SessionSource;
  readonly #askAsOpener: AskHeaders;
  readonly #isFirst: boolean;
  /** The latest that were the opener's. */
  #headers: HeaderMap | undefined;
  #awaitedAnswer: ((response: object) => void) | undefined;

  /** To be called in the opener's async context. The connection's first session is given no `headers`. */
  constructor(source: SessionSource, handlers: SessionHandlers, headers?: HeaderMap) {
    this.#source = source;
    this.#askAsOpener = AsyncResource.bind(source.ask);
    this.#isFirst = headers === undefined;
    this.#headers = headers;
    this.transport = source.createTransport(() => this.#ownHeaders());
    let reason: Error | undefined;
    this.transport.onerror = (error) => (reason = error);
    this.transport.onclose = () => {
      this.#awaitedAnswer?.({ error: reason ?? { message: 'The connection closed.' } });
      handlers.onClose(reason);
    };
    this.transport.onmessage = (message, extra) => {
      const { result } = message as { result?: unknown };
      if (isRecord(result) && result.protocolVersion) this.instructions ??= result.instructions;
      if (this.#awaitedAnswer && isResponse(message)) this.#awaitedAnswer(message);
      else handlers.onMessage(message, extra);
    };
  }

  /** Opens the session with the messages that opened the connection's first one. */
  async open(handshake: readonly AnyMessage[]): Promise<void> {
    try {
      await this.transport.start();
      for (const message of handshake) await this.#replay(message);
    } catch (error) {
      const isClear = error instanceof NotDeliveredError || (error as PatchbayError).code === 'AUTH_REQUIRED';
      if (isClear) throw error;
      const message = `No session could be opened with this caller's headers: ${messageOf(error)}`;
      throw new PatchbayError('CONNECT_FAILED', message, { cause: error });
    }
  }

  isFor(key: string): boolean {
    return this.#headers !== undefined && callerKey(this.#headers, this.#source.perRequest) === key;
  }

  /** Whether the present caller, whose `headers` are new, is the opener with a renewed token. */
  async isOpener(headers: HeaderMap): Promise<boolean> {
    const { ask, perRequest } = this.#source;
    for (let round = 0, latest = headers; round < MAX_COMPARISONS; round++) {
      const answers = [...(await this.#askAgain()), this.#headers ?? {}];
      if (!mayBeRenewal(this.#headers ?? {}, headers, perRequest)) return false;
      const isOpeners = (own: HeaderMap): boolean =>
        answers.some((answer) => callerKey(answer, perRequest) === callerKey(own, perRequest));
      if (isOpeners(latest)) return true;
      latest = await ask();
      if (isOpeners(latest)) return true;
    }
    return false;
  }

  /** Asks the function on the opener's behalf, to follow a renewal and to learn which headers never repeat. */
  async #askAgain(): Promise<HeaderMap[]> {
    const first = await this.#askAsOpener();
    const second = await this.#askAsOpener();
    this.#takes(second, true);
    if (callerKey(first) === callerKey(second)) return [second];
    // A token that is renewed between two answers would differ once too.
    const third = await this.#askAsOpener();
    for (const name in first) {
      const values = [first, second, third].map((headers) => callerKey({ [name]: headers[name] ?? '' }));
      if (new Set(values).size === values.length) this.#source.perRequest.add(name);
    }
    return [first, second, third];
  }

  async #replay(message: AnyMessage): Promise<void> {
    if (message.id === undefined) return this.transport.send(message);
    const answered = new Promise<{ result?: unknown; error?: unknown }>((resolve) => (this.#awaitedAnswer = resolve));
    const [{ result, error }] = await Promise.all([answered, this.transport.send(message)]);
    this.#awaitedAnswer = undefined;
    if (message.method !== 'initialize') return;
    if (!isRecord(result)) throw new Error(String(isRecord(error) ? error.message : error));
    this.transport.setProtocolVersion?.(String(result.protocolVersion));
  }

  /** For a request that is no caller's own, such as a stream of notifications. It may run in anyone's async context. */
  async #ownHeaders(): Promise<HeaderMap> {
    if (!this.#headers || (this.#isFirst && !this.transport.hasSession))
      return (this.#headers = await this.#source.ask());
    const present = await this.#source.ask().catch(ignore);
    if (present && this.#takes(present, false)) return present;
    const openers = await this.#askAsOpener().catch(ignore);
    return openers && this.#takes(openers, true) ? openers : this.#headers;
  }

  /** Keeps `headers` as the session's if they are its caller's. */
  #takes(headers: HeaderMap, areOpeners: boolean): boolean {
    const { perRequest } = this.#source;
    const isRenewal = areOpeners && this.#isFirst && mayBeRenewal(this.#headers ?? {}, headers, perRequest);
    const isOwn = isRenewal || this.isFor(callerKey(headers, perRequest));
    if (isOwn) this.#headers = headers;
    return isOwn;
  }
}
