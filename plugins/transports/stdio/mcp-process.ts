import { EventEmitter } from 'node:events';
import { basename } from 'node:path';
import type { Logger } from 'winston';
import {
  checkOptions,
  DEFAULT_LIMITS,
  isResponse,
  isSet,
  type Limits,
  MAX_TIMER_MS,
  messageOf,
  METHOD_NOT_FOUND,
  PatchbayError,
  pluginLogger,
  proxySecrets,
  quoted,
  type Rules,
  rules,
  SecretSet,
  type StdioConfig,
  truncate,
} from '../../../src/plugin/index.js';
import { ignore } from '../../shared/ignore.js';
import { Channel, type ChannelSettings } from './channel.js';
import type { RpcId, RpcMessage } from './messages.js';
import { spawnChild } from './spawn.js';

const DEFAULT_REQUEST_TIMEOUT_MS = 60_000;
const DEFAULT_SHUTDOWN_TIMEOUT_MS = 3000;

export interface MCPProcessOptions extends StdioConfig {
  /** How long a request waits on a child that has not printed any JSON yet. By default, as long as any request. */
  startupTimeoutMs?: number;
  /** How long `close` waits before it kills. SIGTERM comes at half of it. By default, three seconds. */
  shutdownTimeoutMs?: number;
  /** By default, a minute. */
  requestTimeoutMs?: number;
  limits?: Partial<Pick<Limits, 'maxMessageBytes' | 'stderrTailBytes'>>;
  /** By default, warnings go to stderr; `MCP_DEBUG=1` adds debug entries. */
  logger?: Logger;
  /** What the log calls the child. By default, the command's file name. */
  name?: string;
  /** @internal Keeps the child's stderr out of errors. */
  isShared?: boolean;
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
  // A transport plugin passes on all of its manager's limits.
  limits: rules.limits,
  logger: rules.logger,
  name: rules.text,
  isShared: rules.boolean,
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
  /** The child could not start, or ended unasked. With no listener, nothing is thrown. */
  error: [error: PatchbayError];
}

interface Pending {
  resolve(response: RpcMessage): void;
  reject(error: unknown): void;
  readonly timers: NodeJS.Timeout[];
}

/** Speaks raw JSON-RPC 2.0 to a child process, MCP or not. It runs the child once: to restart, make another. */
export class MCPProcess extends EventEmitter<Events> {
  /** @internal Hears of refused answers to requests that were made with `write`. */
  onRefused: ((id: RpcId, error: PatchbayError) => void) | undefined;
  readonly #options: MCPProcessOptions;
  readonly #settings: ChannelSettings;
  readonly #pending = new Map<unknown, Pending>();
  #starting: Promise<void> | undefined;
  #closing: Promise<void> | undefined;
  #channel: Channel | undefined;
  #pid: number | undefined;
  #hasPrintedJson = false;
  #lastId = 0;

  constructor(options: MCPProcessOptions) {
    super();
    checkOptions('MCPProcess', options, OPTION_RULES);
    const { command, args, env, isShared, shutdownTimeoutMs = DEFAULT_SHUTDOWN_TIMEOUT_MS } = options;
    const secrets = new SecretSet({ args, env }, proxySecrets(env));
    const logger = pluginLogger({ logger: options.logger, server: options.name ?? basename(command), secrets });
    const { maxMessageBytes = DEFAULT_LIMITS.maxMessageBytes, stderrTailBytes = DEFAULT_LIMITS.stderrTailBytes } =
      options.limits ?? {};
    this.#options = options;
    this.#settings = { logger, secrets, limits: { maxMessageBytes, stderrTailBytes }, shutdownTimeoutMs, isShared };
  }

  /** The child's process id, once it has started. */
  get pid(): number | undefined {
    return this.#pid;
  }

  /** Resolves as soon as the child runs. It does not wait for a greeting. */
  start(): Promise<void> {
    if (this.#closing) return Promise.reject(closed());
    this.#starting ??= this.#start();
    return this.#starting;
  }

  /** Resolves to the whole response, an error response too. A request with no `id` is given one. */
  send(request: { jsonrpc?: string; id?: RpcId; method: string; params?: unknown }): Promise<RpcMessage> {
    const id = request.id ?? this.#freeId();
    if (this.#pending.has(id)) {
      const message = `A request with the id ${JSON.stringify(id)} is still waiting. Give each its own id, or none.`;
      return Promise.reject(new PatchbayError('INVALID_ARGUMENTS', message));
    }
    return new Promise((resolve, reject) => {
      const { requestTimeoutMs = DEFAULT_REQUEST_TIMEOUT_MS, startupTimeoutMs } = this.#options;
      const expire = (option: string, ms: number): void => {
        const message = `${quoted(request.method)} reached its timeout of ${ms} ms. Raise "${option}" if it needs longer.`;
        this.#take(id)?.reject(new PatchbayError('TIMEOUT', message));
        this.withdraw(id);
      };
      const timers = [after(requestTimeoutMs, () => expire('requestTimeoutMs', requestTimeoutMs))];
      if (startupTimeoutMs !== undefined && !this.#hasPrintedJson) {
        timers.push(
          after(startupTimeoutMs, () => this.#hasPrintedJson || expire('startupTimeoutMs', startupTimeoutMs)),
        );
      }
      const pending = { resolve, reject, timers };
      this.#pending.set(id, pending);
      this.write({ ...request, id }).catch((error: unknown) => {
        if (this.#pending.get(id) === pending) this.#take(id)?.reject(error);
      });
    });
  }

  /** Writes any message and awaits no answer: a notification, or the response to a `request` event. */
  write(message: Omit<RpcMessage, 'jsonrpc'> & { jsonrpc?: string }): Promise<void> {
    if (this.#closing) return Promise.reject(closed());
    if (!this.#channel) {
      const unstarted = (): Error =>
        new PatchbayError('CLOSED', 'The process has not been started. Call start() first.');
      return this.#starting?.then(() => this.write(message)) ?? Promise.reject(unstarted());
    }
    try {
      return this.#channel.write((message.jsonrpc ? message : { ...message, jsonrpc: '2.0' }) as RpcMessage);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** @internal Drops a request that has not been written yet, and says whether it did. */
  withdraw(id: unknown): boolean {
    return this.#channel?.withdraw(id) ?? false;
  }

  /** Fails the requests under way, and resolves when the child and all that it started are gone. */
  close(): Promise<void> {
    this.#closing ??= Promise.resolve(this.#starting).then(() => this.#channel?.close(), ignore);
    this.#failAll(closed());
    return this.#closing;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }

  async #start(): Promise<void> {
    const { logger, secrets } = this.#settings;
    const child = await spawnChild(this.#options).catch((error: unknown) => {
      const failure = new PatchbayError('CONNECT_FAILED', secrets.redact(messageOf(error)));
      this.#emitSafely('error', failure);
      throw failure;
    });
    this.#pid = child.pid;
    logger.debug(`Started ${quoted(this.#options.command)} as process ${child.pid}.`);
    const emitExit = (): void => {
      logger.debug(`Process ${child.pid} exited with ${child.signalCode ?? `code ${child.exitCode}`}.`);
      this.#emitSafely('exit', child.exitCode, child.signalCode);
    };
    this.#channel = new Channel(child, this.#settings, {
      firstObject: (value) => this.#emitHandshake(value as Record<string, unknown>),
      message: (message) => this.#receive(message),
      stderr: (text) => this.#emitSafely('stderr', text),
      refused: (id, error) => (this.#pending.has(id) ? this.#take(id)?.reject(error) : this.onRefused?.(id, error)),
      ended: (reason) => {
        const unknown = `The answer never came, so the request may have run. ${reason.message}`;
        // Later than the requests that were never written, which fail as such.
        setImmediate(() => this.#failAll(new PatchbayError('OUTCOME_UNKNOWN', unknown, { cause: reason })));
        const isUnasked = !this.#closing;
        // Before the error, which would make `events.once(child, 'exit')` reject.
        if (child.exitCode !== null || child.signalCode !== null) emitExit();
        else child.once('exit', emitExit);
        if (isUnasked) this.#emitSafely('error', reason);
      },
    });
  }

  #emitHandshake(value: Record<string, unknown>): void {
    const { logger, secrets } = this.#settings;
    this.#hasPrintedJson = true;
    if (logger.isDebugEnabled()) logger.debug(`Handshake: ${truncate(secrets.redact(JSON.stringify(value)), 2000)}`);
    this.#emitSafely('handshake', value);
  }

  #receive(message: RpcMessage): void {
    const { id } = message;
    if (isResponse(message)) {
      const pending = this.#take(id) ?? (typeof id === 'string' ? this.#take(Number(id)) : undefined);
      if (pending) pending.resolve(message);
      else this.#emitSafely('response', message);
    } else if (!isSet(id)) {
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

  #freeId(): number {
    while (this.#pending.has(++this.#lastId));
    return this.#lastId;
  }

  #take(id: unknown): Pending | undefined {
    const pending = this.#pending.get(id);
    if (!pending) return undefined;
    this.#pending.delete(id);
    this.#channel?.sent.forget(id as RpcId);
    for (const timer of pending.timers) clearTimeout(timer);
    return pending;
  }

  #failAll(error: PatchbayError): void {
    for (const id of this.#pending.keys()) this.#take(id)?.reject(error);
  }
}

const closed = (): PatchbayError => new PatchbayError('CLOSED', 'The process has been closed.');
const after = (ms: number, work: () => unknown): NodeJS.Timeout => setTimeout(work, Math.min(ms, MAX_TIMER_MS));
