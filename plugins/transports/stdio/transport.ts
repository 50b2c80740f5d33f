import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import type { JSONRPCMessage } from '@modelcontextprotocol/sdk/types.js';
import { failedResponse, NotDeliveredError, onAbort } from '../../../src/plugin/index.js';
import { cancelledId, DroppedRequests, type SendOptions } from '../sending.js';
import type { MCPProcess } from './mcp-process.js';
import type { RpcMessage } from './messages.js';

/** An `MCPProcess` as the SDK's `Transport`. */
export class StdioTransport implements Transport {
  onmessage?: (message: JSONRPCMessage) => void;
  onclose?: () => void;
  onerror?: (error: Error) => void;
  readonly #process: MCPProcess;
  readonly #dropped = new DroppedRequests();
  #endReason: Error | undefined;

  constructor(child: MCPProcess) {
    this.#process = child;
    const receive = (message: RpcMessage): void => {
      if (!this.#endReason) this.onmessage?.(message as JSONRPCMessage);
    };
    child.on('response', receive).on('notification', receive).on('request', receive);
    child.onRefused = (id, error) => receive(failedResponse(id, error));
    child.on('error', (reason) => {
      this.onerror?.(reason);
      this.#end(reason);
    });
  }

  start(): Promise<void> {
    return this.#process.start();
  }

  send(message: RpcMessage, options?: object & SendOptions): Promise<void> {
    if (this.#endReason) return Promise.reject(new NotDeliveredError(this.#endReason.message));
    if (this.#dropped.has(cancelledId(message))) return Promise.resolve();
    const writing = this.#process.write(message);
    const { id, method } = message;
    if (!options?.requestSignal || id === undefined || method === undefined) return writing;
    return writing.finally(onAbort(options.requestSignal, () => this.#process.withdraw(id) && this.#dropped.add(id)));
  }

  close(): Promise<void> {
    const closed = this.#process.close();
    this.#end(new Error('The connection is closed.'));
    return closed;
  }

  #end(reason: Error): void {
    if (this.#endReason) return;
    this.#endReason = reason;
    this.onclose?.();
  }
}
