import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import type { JSONRPCMessage } from '@modelcontextprotocol/sdk/types.js';
import { failedResponse, messageOf, NotDeliveredError, onAbort } from '../../../src/plugin/index.js';
import { ignore } from '../../shared/ignore.js';
import { cancelledId, cancelledUnsent, DroppedRequests, type SendOptions } from '../sending.js';
import { Channel, type ChannelSettings } from './channel.js';
import type { RpcMessage } from './messages.js';

/** A child process as the SDK's `Transport`. */
export class StdioTransport implements Transport {
  onmessage?: (message: JSONRPCMessage) => void;
  onclose?: () => void;
  onerror?: (error: Error) => void;
  readonly #settings: ChannelSettings;
  readonly #dropped = new DroppedRequests();
  #starting: Promise<void> | undefined;
  #channel: Channel | undefined;
  #endReason: Error | undefined;

  constructor(settings: ChannelSettings) {
    this.#settings = settings;
  }

  start(): Promise<void> {
    if (this.#endReason) return Promise.reject(this.#endReason);
    return (this.#starting ??= this.#start());
  }

  send(message: RpcMessage, options?: object & SendOptions): Promise<void> {
    const channel = this.#channel;
    if (this.#endReason || !channel) {
      return Promise.reject(new NotDeliveredError(this.#endReason?.message ?? 'The process has not been started.'));
    }
    const { id, method } = message;
    if (id === undefined && this.#dropped.has(cancelledId(message))) return Promise.resolve();
    const signal = options?.requestSignal;
    if (!signal || id === undefined || method === undefined) return channel.write(message);
    if (signal.aborted) {
      this.#dropped.add(id);
      return Promise.reject(cancelledUnsent());
    }
    return channel.write(message).finally(onAbort(signal, () => channel.withdraw(id) && this.#dropped.add(id)));
  }

  async close(): Promise<void> {
    this.#end(new Error('The connection is closed.'));
    await this.#starting?.catch(ignore);
    await this.#channel?.close();
  }

  async #start(): Promise<void> {
    try {
      this.#channel = await Channel.open(this.#settings, {
        message: (message) => this.#receive(message),
        refused: (id, error) => this.#receive(failedResponse(id, error)),
        ended: (reason) => this.#fail(reason),
      });
    } catch (error) {
      this.#fail(error as Error);
      throw error;
    }
  }

  #receive(message: RpcMessage): void {
    try {
      if (!this.#endReason) this.onmessage?.(message as JSONRPCMessage);
    } catch (error) {
      // The scanner must not stop halfway through a chunk.
      this.#settings.logger.warn(`A message could not be handled: ${messageOf(error)}`);
    }
  }

  #fail(reason: Error): void {
    if (!this.#endReason) this.onerror?.(reason);
    this.#end(reason);
  }

  #end(reason: Error): void {
    if (this.#endReason) return;
    this.#endReason = reason;
    this.onclose?.();
  }
}
