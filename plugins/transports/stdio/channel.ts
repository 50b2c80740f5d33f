import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import { basename } from 'node:path';
import type { Logger } from 'winston';
import {
  childEnvironment,
  DEFAULT_LIMITS,
  type Limits,
  messageOf,
  PatchbayError,
  type PluginLogger,
  pluginLogger,
  printable,
  quoted,
  SecretSet,
  type StartedProcess,
  startProcess,
  type StdioConfig,
  truncate,
} from '../../../src/plugin/index.js';
import { tooLarge, tooManyValuesIn } from '../../shared/errors.js';
import { cancelledId, serialize } from '../sending.js';
import { describeExit } from './exit.js';
import { afterPendingReads, Inbox } from './inbox.js';
import type { RpcId, RpcMessage } from './messages.js';
import { Outbox } from './outbox.js';
import { RedactedStream } from './redacted-stream.js';
import { SentMessages } from './sent-messages.js';

const DEFAULT_SHUTDOWN_TIMEOUT_MS = 3000;
/** An oversized message that has not ended after this long counts as endless. */
const MAX_SKIP_MS = 2000;
const MAX_LOGGED_NOISE_CHARS = 500;
const MAX_LOGGED_HANDSHAKE_CHARS = 2000;
/** JSON may hold these unescaped, but a child that reads with Node 24's `readline` would end the line there. */
const LINE_SEPARATORS = /[\u2028\u2029]/g;
const escaped = (separator: string): string => `\\u${separator.charCodeAt(0).toString(16)}`;

export interface ChannelOptions extends StdioConfig {
  /** How long `close` waits before it kills. On Unix, SIGTERM comes at half of it. By default, three seconds. */
  shutdownTimeoutMs?: number;
  limits?: Partial<Pick<Limits, 'maxMessageBytes' | 'maxMessageValues' | 'stderrTailBytes'>>;
  /** By default, warnings go to stderr; `MCP_DEBUG=1` adds debug entries. */
  logger?: Logger;
  /** What the log calls the child. By default, the command's file name. */
  name?: string;
}

export interface ChannelSettings {
  readonly config: StdioConfig;
  readonly logger: PluginLogger;
  readonly secrets: SecretSet;
  readonly limits: Pick<Limits, 'maxMessageBytes' | 'maxMessageValues' | 'stderrTailBytes'>;
  readonly shutdownTimeoutMs: number;
  /** Several tenants use the child, so its stderr goes to the logger and never into an error. */
  readonly isShared: boolean;
  /** The tenant whose own server the child is. */
  readonly tenant?: string;
}

export function channelSettings(options: ChannelOptions, isShared = false): ChannelSettings {
  const { command, args, env, cwd, shutdownTimeoutMs = DEFAULT_SHUTDOWN_TIMEOUT_MS } = options;
  const secrets = new SecretSet({ args, env }, childEnvironment(env).secrets);
  const logger = pluginLogger({ logger: options.logger, server: options.name ?? basename(command), secrets });
  const {
    maxMessageBytes = DEFAULT_LIMITS.maxMessageBytes,
    maxMessageValues = DEFAULT_LIMITS.maxMessageValues,
    stderrTailBytes = DEFAULT_LIMITS.stderrTailBytes,
  } = options.limits ?? {};
  const limits = { maxMessageBytes, maxMessageValues, stderrTailBytes };
  return { config: { command, args, env, cwd }, logger, secrets, limits, shutdownTimeoutMs, isShared };
}

export interface ChannelListener {
  /** The first JSON object that the child prints, whatever it is. */
  firstObject?(value: object): void;
  message(message: RpcMessage): void;
  stderr?(text: string): void;
  /** The response to this request was too large, and has been skipped. */
  refused(id: RpcId, error: PatchbayError): void;
  /** Called once, after the last message. */
  exited?(code: number | null, signal: NodeJS.Signals | null): void;
  /** Called once: if the child cannot start, or else after the last message, and after `exited` if it has exited. */
  ended(reason: PatchbayError): void;
}

/** The stdin, stdout and stderr of one child process, from its start until its whole process tree has ended. */
export class Channel {
  readonly #sent = new SentMessages();
  readonly child: ChildProcessWithoutNullStreams;
  readonly #inbox: Inbox;
  readonly #outbox: Outbox;
  readonly #stderr: RedactedStream;
  #stderrTail = '';
  /** Why the latest value was not parsed, if it is being skipped for that. */
  #tooManyValues: PatchbayError | undefined;
  #skipping: { timer: NodeJS.Timeout; possibleIds: unknown[] } | undefined;
  /** Why the child is being ended, if it did not exit by itself. */
  #endCause: string | undefined;
  #hasEnded = false;
  #cancelEnding: (() => void) | undefined;
  #onEnded: (() => void) | undefined;
  #closing: Promise<void> | undefined;

  /** Starts the child, and resolves as soon as it runs. */
  static async open(settings: ChannelSettings, listener: ChannelListener): Promise<Channel> {
    const { config, logger, secrets } = settings;
    const started = await startProcess(config, settings.tenant).catch((error: unknown) => {
      const reason = new PatchbayError('CONNECT_FAILED', secrets.redact(messageOf(error)));
      listener.ended(reason);
      throw reason;
    });
    logger.debug(`Started ${quoted(config.command)} as process ${started.child.pid}.`);
    return new Channel(started, settings, listener);
  }

  private constructor(
    private readonly started: StartedProcess,
    private readonly settings: ChannelSettings,
    private readonly listener: ChannelListener,
  ) {
    const child = (this.child = started.child);
    this.#stderr = new RedactedStream(settings.secrets);
    this.#outbox = new Outbox(child.stdin, () => this.#endSoon('The process closed its stdin.'));
    this.#inbox = new Inbox(
      this.#sent,
      {
        firstObject: (value) => this.#reportFirstObject(value),
        message: (message) => listener.message(message),
        oversize: (id, hasEnded) => this.#skip(id, hasEnded),
        isTooCostly: (text) => Boolean((this.#tooManyValues = tooManyValuesIn(text, settings.limits.maxMessageValues))),
        skipped: settings.logger.isDebugEnabled() ? this.#noiseLogger() : undefined,
      },
      settings.limits.maxMessageBytes,
    );
    const lostOutput = (): void => this.#endSoon('The process closed its stdout.');
    child.stdout.on('data', (chunk: Buffer) => this.#inbox.push(chunk));
    child.stdout.on('end', lostOutput).on('error', lostOutput);
    child.stderr.setEncoding('utf8').on('data', (text: string) => this.#showStderr(this.#stderr.push(text)));
    child.stderr.on('error', (error) => settings.logger.debug(`Cannot read stderr: ${error.message}`));
    // Both events, since 'close' also waits for the pipes, which a grandchild may hold open.
    child.on('exit', () => this.#endSoon()).on('close', () => this.#end());
    child.on('error', (error) => this.#endSoon(`The process failed: ${error.message}`));
  }

  /** Resolves once the message is written. A cancellation of a request that is still queued drops both. */
  write(message: RpcMessage): Promise<void> {
    const cancelled = cancelledId(message);
    if (cancelled !== undefined && this.withdraw(cancelled)) return Promise.resolve();
    let json: string;
    try {
      json = serialize(message);
    } catch (error) {
      return Promise.reject(error);
    }
    const hasSeparators = json.includes('\u2028') || json.includes('\u2029');
    const line = `${hasSeparators ? json.replace(LINE_SEPARATORS, escaped) : json}\n`;
    const requestId = message.method === undefined ? undefined : message.id;
    // Write at once to an idle child. For a busy one, batch this turn's lines into one system call.
    const written = this.#outbox.write(line, requestId, this.#sent.awaited.size === 0);
    this.#sent.add(message, json);
    return written;
  }

  /** Drops a request that has not been written yet, and says whether it did. */
  withdraw(id: unknown): boolean {
    const isWithdrawn = this.#outbox.withdraw(id);
    if (isWithdrawn) this.#sent.awaited.delete(id);
    return isWithdrawn;
  }

  /** Stops expecting a response to a request, and drops the request if it has not been written yet. */
  abandon(id: RpcId): void {
    this.#outbox.withdraw(id);
    this.#sent.awaited.delete(id);
  }

  /** Resolves when no process of the tree is left. */
  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  async #close(): Promise<void> {
    const { child } = this;
    const drained = new Promise<void>((resolve) => (this.#onEnded = resolve));
    await this.started.end(() => this.#outbox.close(), this.settings.shutdownTimeoutMs);
    this.#endSoon('The process could not be ended.');
    if (!this.#hasEnded) await drained;
    for (const pipe of [child.stdin, child.stdout, child.stderr]) pipe.destroy();
    child.unref();
  }

  /** Waits briefly, since a closed pipe usually means an exit whose code and last output are about to arrive. */
  #endSoon(endCause?: string): void {
    if (this.#hasEnded) return;
    this.#endCause ??= endCause;
    this.#outbox.pause();
    if (endCause === undefined) this.#cancelEnding?.();
    else if (this.#cancelEnding) return;
    this.#cancelEnding = afterPendingReads(() => this.#end());
  }

  #end(): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.#cancelEnding?.();
    this.child.stdout.removeAllListeners('data');
    this.#inbox.flush();
    clearTimeout(this.#skipping?.timer);
    this.#showStderr(this.#stderr.end());
    const reason = new PatchbayError('CONNECT_FAILED', this.#describeEnd());
    this.#outbox.end(reason);
    this.#onEnded?.();
    void this.close();
    if (this.#hasExited) this.#reportExit();
    else this.child.once('exit', () => this.#reportExit());
    this.listener.ended(reason);
  }

  get #hasExited(): boolean {
    return this.child.exitCode !== null || this.child.signalCode !== null;
  }

  #reportExit(): void {
    const { pid, exitCode, signalCode } = this.child;
    this.settings.logger.debug(`Process ${pid} exited with ${signalCode ?? `code ${exitCode}`}.`);
    this.listener.exited?.(exitCode, signalCode);
  }

  #reportFirstObject(value: object): void {
    const { logger, secrets } = this.settings;
    if (logger.isDebugEnabled()) {
      logger.debug(`Handshake: ${truncate(secrets.redact(JSON.stringify(value)), MAX_LOGGED_HANDSHAKE_CHARS)}`);
    }
    this.listener.firstObject?.(value);
  }

  #describeEnd(): string {
    const cause = this.#hasExited ? describeExit(this.child) : this.#endCause;
    const tail = Buffer.from(this.#stderrTail);
    const kept = tail.toString('utf8', Math.max(0, tail.length - this.settings.limits.stderrTailBytes)).trim();
    if (!kept) return `${cause}`;
    const description = `${cause} The end of its stderr:\n${printable(kept)}`;
    if (!this.settings.isShared) return description;
    if (!this.#closing) this.settings.logger.warn(description);
    return `${cause} The server is shared, so its stderr is only in the host's log.`;
  }

  #showStderr(text: string): void {
    if (text === '') return;
    const { limits, logger } = this.settings;
    this.#stderrTail = (this.#stderrTail + text).slice(-limits.stderrTailBytes);
    if (logger.isDebugEnabled()) logger.debug(`stderr: ${text.trimEnd()}`);
    this.listener.stderr?.(text);
  }

  #noiseLogger(): (text: string, parseError?: string) => void {
    const { logger, secrets } = this.settings;
    const noise = new RedactedStream(secrets);
    return (text, parseError) => {
      const shown = truncate(noise.push(text).trim(), MAX_LOGGED_NOISE_CHARS);
      // The parser's own message quotes a few characters, which may be part of a secret.
      if (parseError) logger.debug(`Parse error on stdout: ${shown}`);
      else if (shown) logger.debug(`Skipped noise on stdout: ${shown}`);
    };
  }

  /** Skips an oversized message. Writes are paused, so that queued requests can go to a new process if it never ends. */
  #skip(id: RpcId | undefined, hasEnded: boolean): void {
    const { logger, limits } = this.settings;
    const refusal = (): PatchbayError => this.#tooManyValues ?? tooLarge(limits.maxMessageBytes);
    if (!this.#skipping) {
      logger.warn(refusal().message);
      // Until its id is seen, it may be the response to any open request.
      const possibleIds = [...this.#sent.awaited.keys()];
      this.#skipping = { timer: setTimeout(() => this.#giveUp(), MAX_SKIP_MS), possibleIds };
      this.#outbox.pause();
    }
    if (id !== undefined) {
      this.#skipping.possibleIds = [];
      this.listener.refused(id, refusal());
    }
    if (!hasEnded) return;
    clearTimeout(this.#skipping.timer);
    this.#skipping = this.#tooManyValues = undefined;
    if (!this.#cancelEnding) this.#outbox.resume();
  }

  #giveUp(): void {
    const { maxMessageBytes } = this.settings.limits;
    for (const id of this.#skipping?.possibleIds ?? []) this.listener.refused(id as RpcId, tooLarge(maxMessageBytes));
    this.#endCause = 'The process was ended because it sent a message with no end.';
    this.child.stdout.destroy();
    this.#end();
  }
}
