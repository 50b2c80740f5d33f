import { EventEmitter } from 'node:events';
import {
  checkOptions,
  isResponse,
  MAX_TIMER_MS,
  messageOf,
  PatchbayError,
  quoted,
  RequestTable,
  type Rules,
  rules,
  type StdioConfig,
} from '../../../src/plugin/index.js';
import { ignore } from '../../shared/errors.js';
import { Channel, type ChannelOptions, type ChannelSettings, channelSettings } from './channel.js';
import type { RpcId, RpcMessage } from './messages.js';

const METHOD_NOT_FOUND = -32601;
const DEFAULT_REQUEST_TIMEOUT_MS = 60_000;

export interface MCPProcessOptions extends ChannelOptions {
  /** How long a request waits on a child that has not printed any JSON yet. By default, as long as any request. */
  startupTimeoutMs?: number;
  /** By default, a minute. */
  requestTimeoutMs?: number;
}

export const STDIO_RULES: Rules<StdioConfig> = {
  command: rules.required(
    rules.custom('the name or path of a program', (value) => typeof value === 'string' && value !== ''),
  ),
  args: rules.textList,
  env: rules.textMap,
  cwd: rules.text,
};

const OPTION_RULES: Rules<MCPProcessOptions> = {
  ...STDIO_RULES,
  startupTimeoutMs: rules.duration,
  shutdownTimeoutMs: rules.wait,
  requestTimeoutMs: rules.duration,
  // All limits are accepted, so that a transport plugin can pass on its context's `limits`.
  limits: rules.limits,
  logger: rules.logger,
  name: rules.text,
};

interface Events {
  /** The first JSON object that the child prints, whatever it is. */
  handshake: [value: Record<string, unknown>];
  notification: [message: RpcMessage & { method: string }];
  /** Answer it with `write`. With no listener, the child is told that the method is not found. */
  request: [message: RpcMessage & { id: RpcId; method: string }];
  /** A response that no `send` is waiting for. */
  response: [message: RpcMessage];
  stderr: [text: string];
  exit: [code: number | null, signal: NodeJS.Signals | null];
  /** The child could not start, or ended without `close()`. With no listener, nothing is thrown. */
  error: [error: PatchbayError];
}

/** Speaks raw JSON-RPC 2.0 to a child process, MCP or not. It runs the child once: to restart, make another. */
export class MCPProcess extends EventEmitter<Events> {
  readonly #options: MCPProcessOptions;
  readonly #settings: ChannelSettings;
  readonly #pending = new RequestTable<{ resolve(response: RpcMessage): void; reject(error: unknown): void }>();
  #starting: Promise<void> | undefined;
  #closing: Promise<void> | undefined;
  #channel: Channel | undefined;
  #hasPrintedJson = false;

  constructor(options: MCPProcessOptions) {
    super();
    checkOptions('MCPProcess', options, OPTION_RULES);
    this.#options = options;
    this.#settings = channelSettings(options);
  }

  /** The child's process id, once it has started. */
  get pid(): number | undefined {
    return this.#channel?.child.pid;
  }

  /** Resolves as soon as the child runs. It does not wait for a greeting. */
  start(): Promise<void> {
    if (this.#closing) return Promise.reject(closed());
    return (this.#starting ??= this.#start());
  }

  /** Resolves to the whole response, an error response too. A request with no `id` is given one. */
  async send(request: { jsonrpc?: string; id?: RpcId; method: string; params?: unknown }): Promise<RpcMessage> {
    const id = request.id ?? this.#pending.nextId();
    if (this.#pending.has(id)) {
      const message = `A request with the id ${JSON.stringify(id)} is still waiting. Give each its own id, or none.`;
      throw new PatchbayError('INVALID_ARGUMENTS', message);
    }
    const expireAfter = (option: string, ms: number, isMet?: () => boolean): NodeJS.Timeout => {
      const expire = (): void => {
        if (isMet?.()) return;
        const message = `${quoted(request.method)} reached its timeout of ${ms} ms. Raise "${option}" if it needs longer.`;
        this.#pending.take(id)?.reject(new PatchbayError('TIMEOUT', message));
        this.#channel?.abandon(id);
      };
      return setTimeout(expire, Math.min(ms, MAX_TIMER_MS));
    };
    const { requestTimeoutMs = DEFAULT_REQUEST_TIMEOUT_MS, startupTimeoutMs } = this.#options;
    const timers = [expireAfter('requestTimeoutMs', requestTimeoutMs)];
    if (startupTimeoutMs) timers.push(expireAfter('startupTimeoutMs', startupTimeoutMs, () => this.#hasPrintedJson));
    return new Promise<RpcMessage>((resolve, reject) => {
      const pending = { resolve, reject };
      this.#pending.set(id, pending);
      this.write({ ...request, id }).catch((error: unknown) => {
        if (this.#pending.get(id) === pending) this.#pending.take(id)?.reject(error);
      });
    }).finally(() => timers.forEach(clearTimeout));
  }

  /** Writes any message and awaits no answer: a notification, or the response to a `request` event. */
  write(message: Omit<RpcMessage, 'jsonrpc'> & { jsonrpc?: string }): Promise<void> {
    if (this.#closing) return Promise.reject(closed());
    if (this.#channel) return this.#channel.write({ ...message, jsonrpc: message.jsonrpc ?? '2.0' } as RpcMessage);
    if (this.#starting) return this.#starting.then(() => this.write(message));
    return Promise.reject(new PatchbayError('CLOSED', 'The process has not been started. Call start() first.'));
  }

  /** Fails the open requests, and resolves when the child and all that it started are gone. */
  close(): Promise<void> {
    this.#closing ??= Promise.resolve(this.#starting).then(() => this.#channel?.close(), ignore);
    this.#failAll(closed());
    return this.#closing;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }

  async #start(): Promise<void> {
    this.#channel = await Channel.open(this.#settings, {
      firstObject: (value) => {
        this.#hasPrintedJson = true;
        this.#emitSafely('handshake', value as Record<string, unknown>);
      },
      message: (message) => this.#receive(message),
      stderr: (text) => this.#emitSafely('stderr', text),
      refused: (id, error) => this.#pending.take(id)?.reject(error),
      exited: (code, signal) => this.#emitSafely('exit', code, signal),
      ended: (reason) => {
        const unknown = `The answer never came, so the request may have run. ${reason.message}`;
        // Wait one event loop turn, so that requests which were never written can first fail as not delivered.
        setImmediate(() => this.#failAll(new PatchbayError('OUTCOME_UNKNOWN', unknown, { cause: reason })));
        if (!this.#closing) this.#emitSafely('error', reason);
      },
    });
  }

  #receive(message: RpcMessage): void {
    const { id } = message;
    if (isResponse(message)) {
      const pending = this.#pending.take(id);
      if (pending) pending.resolve(message);
      else this.#emitSafely('response', message);
    } else if (id === undefined || id === null) {
      this.#emitSafely('notification', message as Events['notification'][0]);
    } else if (this.listenerCount('request') > 0) {
      this.#emitSafely('request', message as Events['request'][0]);
    } else {
      this.write({ id, error: { code: METHOD_NOT_FOUND, message: 'Method not found' } }).catch(ignore);
    }
  }

  /** A listener that throws must not stop the scanner halfway through a chunk. */
  #emitSafely<Name extends keyof Events>(name: Name, ...values: Events[Name]): void {
    try {
      if (this.listenerCount(name) > 0) (this as EventEmitter).emit(name, ...values);
    } catch (error) {
      this.#settings.logger.warn(`A listener for "${name}" threw: ${messageOf(error)}`);
    }
  }

  #failAll(error: PatchbayError): void {
    for (const pending of this.#pending.takeAll()) pending.reject(error);
  }
}

const closed = (): PatchbayError => new PatchbayError('CLOSED', 'The process has been closed.');
