import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import type { JSONRPCMessage } from '@modelcontextprotocol/sdk/types.js';
import { injectable } from 'inversify';
import type { InMemoryServer, TransportConfig } from '../../src/contracts/config.js';
import { NotDeliveredError, PatchbayError } from '../../src/contracts/errors.js';
import { failedResponse, type TransportContext, type TransportPlugin } from '../../src/contracts/transport.js';
import { tooLarge } from './too-large.js';

/** Reaches a server object in this process. */
@injectable()
export class InMemoryTransportPlugin implements TransportPlugin<'in-memory'> {
  readonly type = 'in-memory';

  async create({ server: source }: TransportConfig<'in-memory'>, { limits }: TransportContext): Promise<Transport> {
    const server: InMemoryServer | undefined = typeof source === 'function' ? await source() : source;
    if (typeof server?.connect !== 'function') {
      throw new PatchbayError('INVALID_CONFIG', '"server" must be an MCP server, or a function that returns one.');
    }
    const ours = new End(limits.maxMessageBytes);
    await server.connect(new End(Infinity, ours));
    return ours;
  }
}

/** One of two linked transports. Messages cross as JSON, so neither side can change an object that the other holds. */
class End implements Transport {
  onmessage?: (message: JSONRPCMessage) => void;
  onclose?: () => void;
  onerror?: (error: Error) => void;
  readonly #maxMessageBytes: number;
  #peer: End | undefined;
  /** What came before `start`. */
  #early: string[] | undefined = [];

  constructor(maxMessageBytes: number, peer?: End) {
    this.#maxMessageBytes = maxMessageBytes;
    this.#peer = peer;
    if (peer) peer.#peer = this;
  }

  async start(): Promise<void> {
    const early = this.#early ?? [];
    this.#early = undefined;
    for (const json of early) this.#receive(json);
  }

  async send(message: JSONRPCMessage): Promise<void> {
    const peer = this.#peer;
    if (!peer) throw new NotDeliveredError('The in-memory connection is closed.');
    const json = JSON.stringify(message);
    // As on a wire, the sender's own code runs to its end first.
    await Promise.resolve();
    peer.#receive(json);
  }

  async close(): Promise<void> {
    const peer = this.#peer;
    if (!peer) return;
    this.#peer = peer.#peer = undefined;
    // Behind the messages that are on their way.
    await Promise.resolve();
    peer.onclose?.();
    this.onclose?.();
  }

  #receive(json: string): void {
    if (this.#early) return void this.#early.push(json);
    const message = JSON.parse(json) as JSONRPCMessage;
    if (Buffer.byteLength(json) <= this.#maxMessageBytes) return this.onmessage?.(message);
    const error = tooLarge(this.#maxMessageBytes);
    if ('method' in message || message.id === undefined) this.onerror?.(error);
    else this.onmessage?.(failedResponse(message.id, error));
  }
}
