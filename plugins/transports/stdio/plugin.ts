import { resolve } from 'node:path';
import { injectable } from 'inversify';
import {
  childEnvironment,
  failedResponse,
  type JSONRPCMessage,
  messageOf,
  NotDeliveredError,
  onAbort,
  type PluginTransport,
  type RuleTable,
  type StdioConfig,
  type TransportConfig,
  type TransportContext,
} from '../../../src/plugin/index.js';
import { ignore } from '../../shared/errors.js';
import { BuiltInTransportPlugin } from '../built-in.js';
import { cancelledId, cancelledUnsent, DroppedRequests, type SendOptions } from '../sending.js';
import { Channel, type ChannelSettings, channelSettings } from './channel.js';
import { STDIO_RULES } from './mcp-process.js';
import type { RpcMessage } from './messages.js';

/** Runs a server as a child process, and speaks to it on its stdin and stdout. */
@injectable()
export class StdioTransportPlugin extends BuiltInTransportPlugin<StdioConfig> {
  readonly type: string = 'stdio';
  protected readonly configRules: RuleTable = STDIO_RULES;

  /** The same command may run another program in another folder. */
  identify({ cwd }: TransportConfig | StdioConfig): Record<string, unknown> {
    return { cwd: resolve(typeof cwd === 'string' ? cwd : '') };
  }

  protected async createTransport(config: StdioConfig, context: TransportContext): Promise<PluginTransport> {
    const { command, args, env, cwd } = config;
    const { name, logger, limits, isShared, tenant, secrets } = context;
    for (const secret of childEnvironment(env).secrets) secrets.add(secret);
    return new StdioTransport({
      ...channelSettings({ command, args, env, cwd, name, logger, limits }, isShared),
      tenant,
    });
  }
}

class StdioTransport implements PluginTransport {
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
    this.#starting ??= Channel.open(this.#settings, {
      message: (message) => this.#receive(message),
      refused: (id, error) => this.#receive(failedResponse(id, error)),
      ended: (reason) => this.#end(reason, { isFailure: true }),
    }).then((channel) => void (this.#channel = channel));
    return this.#starting;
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

  #receive(message: RpcMessage): void {
    try {
      if (!this.#endReason) this.onmessage?.(message as JSONRPCMessage);
    } catch (error) {
      // The scanner must not stop halfway through a chunk.
      this.#settings.logger.warn(`A message could not be handled: ${messageOf(error)}`);
    }
  }

  #end(reason: Error, { isFailure = false } = {}): void {
    if (this.#endReason) return;
    this.#endReason = reason;
    if (isFailure) this.onerror?.(reason);
    this.onclose?.();
  }
}
