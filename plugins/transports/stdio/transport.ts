import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import type { JSONRPCMessage } from '@modelcontextprotocol/sdk/types.js';
import { injectable } from 'inversify';
import type { TransportConfig } from '../../../src/contracts/config.js';
import { NotDeliveredError } from '../../../src/contracts/errors.js';
import { failedResponse, type TransportContext, type TransportPlugin } from '../../../src/contracts/transport.js';
import { MCPProcess } from './mcp-process.js';
import type { RpcMessage } from './messages.js';

/** Runs a server as a child process, and speaks to it on its stdin and stdout. */
@injectable()
export class StdioTransportPlugin implements TransportPlugin<'stdio'> {
  readonly type = 'stdio';

  create({ command, args, env, cwd }: TransportConfig<'stdio'>, { name, logger, limits }: TransportContext): Transport {
    return new StdioTransport(new MCPProcess({ command, args, env, cwd, name, logger, limits }));
  }
}

class StdioTransport implements Transport {
  onmessage?: (message: JSONRPCMessage) => void;
  onclose?: () => void;
  onerror?: (error: Error) => void;
  readonly #process: MCPProcess;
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

  send(message: JSONRPCMessage): Promise<void> {
    const reason = this.#endReason;
    return reason ? Promise.reject(new NotDeliveredError(reason.message)) : this.#process.write(message);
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
