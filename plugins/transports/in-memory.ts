import { injectable } from 'inversify';
import {
  failedResponse,
  type InMemoryConfig,
  type InMemoryServer,
  type JSONRPCMessage,
  NotDeliveredError,
  parseMessage,
  PatchbayError,
  type PluginTransport,
  rules,
  type RuleTable,
  type TransportContext,
} from '../../src/plugin/index.js';
import { tooLarge } from '../shared/errors.js';
import { BuiltInTransportPlugin } from './built-in.js';
import { cancelledUnsent, type SendOptions, serialize } from './sending.js';

const EXPECTED = 'an MCP server, or a function that returns one';
const isServer = (value: unknown): boolean => typeof (value as InMemoryServer | undefined)?.connect === 'function';

/** Reaches a server object in this process. */
@injectable()
export class InMemoryTransportPlugin extends BuiltInTransportPlugin<InMemoryConfig> {
  readonly type: string = 'in-memory';
  protected readonly configRules: RuleTable = {
    server: rules.required(rules.custom(EXPECTED, (value) => typeof value === 'function' || isServer(value))),
  };

  protected async createTransport({ server }: InMemoryConfig, { limits }: TransportContext): Promise<PluginTransport> {
    const serverEnd = new End(Infinity);
    return new End(limits.maxMessageBytes, serverEnd, async () => {
      const made = typeof server === 'function' ? await server() : server;
      if (!isServer(made)) throw new PatchbayError('INVALID_CONFIG', `"server" must be ${EXPECTED}.`);
      // If the server were connected after the close, it would never be told, and could not be connected again.
      if (!serverEnd.isClosed) await made.connect(serverEnd);
    });
  }
}

/** One of two linked transports. Messages cross as JSON, so neither side can change an object that the other holds. */
class End implements PluginTransport {
  onmessage?: (message: JSONRPCMessage) => void;
  onclose?: () => void;
  onerror?: (error: Error) => void;
  readonly #maxMessageBytes: number;
  readonly #connectPeer: (() => Promise<void>) | undefined;
  #peer: End | undefined;
  #starting: Promise<void> | undefined;
  /** Messages that arrived before `start`. */
  #early: string[] | undefined = [];

  constructor(maxMessageBytes: number, peer?: End, connectPeer?: () => Promise<void>) {
    this.#connectPeer = connectPeer;
    this.#maxMessageBytes = maxMessageBytes;
    this.#peer = peer;
    if (peer) peer.#peer = this;
  }

  get isClosed(): boolean {
    return !this.#peer;
  }

  async start(): Promise<void> {
    if (this.#connectPeer) await (this.#starting ??= this.#connectPeer());
    const early = this.#early ?? [];
    this.#early = undefined;
    for (const json of early) this.#receive(json);
  }

  async send(message: JSONRPCMessage, options?: object & SendOptions): Promise<void> {
    const peer = this.#peer;
    if (!peer) throw new NotDeliveredError('The in-memory connection is closed.');
    if (options?.requestSignal?.aborted) throw cancelledUnsent();
    const json = serialize(message);
    // Delivered later, as a real transport would, so that the sender's code finishes first.
    await Promise.resolve();
    peer.#receive(json);
  }

  async close(): Promise<void> {
    const peer = this.#peer;
    if (!peer) return;
    this.#peer = peer.#peer = undefined;
    // Queued behind the messages that have been sent.
    await Promise.resolve();
    peer.onclose?.();
    this.onclose?.();
  }

  #receive(json: string): void {
    if (this.#early) return void this.#early.push(json);
    const message = parseMessage(json) as JSONRPCMessage;
    if (Buffer.byteLength(json) <= this.#maxMessageBytes) return this.onmessage?.(message);
    const error = tooLarge(this.#maxMessageBytes);
    if ('method' in message || message.id === undefined) this.onerror?.(error);
    else this.onmessage?.(failedResponse(message.id, error));
  }
}
