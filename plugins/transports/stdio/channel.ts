import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import {
  type Limits,
  PatchbayError,
  type PluginLogger,
  printable,
  type SecretSet,
  truncate,
} from '../../../src/plugin/index.js';
import { tooLarge } from '../../http/too-large.js';
import { cancelledId, serialize } from '../sending.js';
import { afterPendingReads, Inbox } from './inbox.js';
import type { RpcId, RpcMessage } from './messages.js';
import { Outbox } from './outbox.js';
import { ProcessTree } from './process-tree.js';
import { RedactedStream } from './redacted-stream.js';
import { SentMessages } from './sent-messages.js';

/** A message that goes on for this long past the limit is taken to be endless. */
const MAX_SKIP_MS = 2000;
const SHOWN_LENGTH = 500;
/** JSON may hold these as they are, but a child that reads with Node 24's `readline` would end the line there. */
const LINE_SEPARATORS = /[\u2028\u2029]/g;
const escaped = (separator: string): string => `\\u${separator.charCodeAt(0).toString(16)}`;

export interface ChannelSettings {
  readonly logger: PluginLogger;
  readonly secrets: SecretSet;
  readonly limits: Pick<Limits, 'maxMessageBytes' | 'stderrTailBytes'>;
  readonly shutdownTimeoutMs: number;
  /** What the child prints may concern any of its tenants, so it goes to the logger and into no error. */
  readonly isShared?: boolean;
}

export interface ChannelListener {
  firstObject(value: object): void;
  message(message: RpcMessage): void;
  stderr(text: string): void;
  /** The answer to this request will not come. */
  refused(id: RpcId, error: PatchbayError): void;
  /** Called once, after the last message. */
  ended(reason: PatchbayError): void;
}

/** The three pipes of one running child, from its start until nothing of it is left. */
export class Channel {
  readonly sent = new SentMessages();
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #settings: ChannelSettings;
  readonly #listener: ChannelListener;
  readonly #tree: ProcessTree;
  readonly #inbox: Inbox;
  readonly #outbox: Outbox;
  readonly #stderr: RedactedStream;
  #stderrTail = '';
  #skipping: { timer: NodeJS.Timeout; suspects: unknown[] } | undefined;
  /** Why we are ending the child, if it did not exit by itself. */
  #endCause: string | undefined;
  #hasEnded = false;
  #cancelEnding: (() => void) | undefined;
  #onEnded: (() => void) | undefined;
  #closing: Promise<void> | undefined;

  constructor(child: ChildProcessWithoutNullStreams, settings: ChannelSettings, listener: ChannelListener) {
    this.#child = child;
    this.#settings = settings;
    this.#listener = listener;
    this.#tree = new ProcessTree(child);
    this.#stderr = new RedactedStream(settings.secrets);
    this.#outbox = new Outbox(child.stdin, () => this.#endSoon('The process closed its stdin.'));
    this.#inbox = new Inbox(
      this.sent,
      {
        firstObject: (value) => listener.firstObject(value),
        message: (message) => listener.message(message),
        oversize: (id, hasEnded) => this.#skip(id, hasEnded),
        skipped: settings.logger.isDebugEnabled() ? this.#noiseLogger() : undefined,
      },
      settings.limits.maxMessageBytes,
    );
    const lostOutput = (): void => this.#endSoon('The process closed its stdout.');
    child.stdout.on('data', (chunk: Buffer) => this.#inbox.push(chunk));
    child.stdout.on('end', lostOutput).on('error', lostOutput);
    child.stderr.setEncoding('utf8').on('data', (text: string) => this.#showStderr(this.#stderr.push(text)));
    child.stderr.on('error', (error) => settings.logger.debug(`Cannot read stderr: ${error.message}`));
    // 'close' waits for the pipes, which a grandchild may hold open for ever.
    child.on('exit', () => this.#endSoon()).on('close', () => this.#end());
    child.on('error', (error) => this.#endSoon(`The process failed: ${error.message}`));
  }

  write(message: RpcMessage): Promise<void> {
    const cancelled = cancelledId(message);
    if (cancelled !== undefined && this.withdraw(cancelled)) return Promise.resolve();
    const json = serialize(message);
    this.sent.add(message, json);
    const requestId = message.method === undefined ? undefined : message.id;
    return this.#outbox.write(`${json.replace(LINE_SEPARATORS, escaped)}\n`, requestId);
  }

  /** Drops a request that has not been written yet, and says whether it did. */
  withdraw(id: unknown): boolean {
    const isWithdrawn = this.#outbox.withdraw(id);
    if (isWithdrawn) this.sent.forget(id as RpcId);
    return isWithdrawn;
  }

  /** Resolves when no process of the tree is left. */
  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close(): Promise<void> {
    const child = this.#child;
    const drained = new Promise<void>((resolve) => (this.#onEnded = resolve));
    await this.#tree.end(() => this.#outbox.close(), this.#settings.shutdownTimeoutMs);
    this.#endSoon('The process could not be ended.');
    if (!this.#hasEnded) await drained;
    for (const pipe of [child.stdin, child.stdout, child.stderr]) pipe.destroy();
    child.unref();
  }

  /** A closed pipe is most often the first sign of an exit, whose code and last words are about to arrive. */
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
    this.#child.stdout.removeAllListeners('data');
    this.#inbox.flush();
    clearTimeout(this.#skipping?.timer);
    this.#showStderr(this.#stderr.end());
    const reason = new PatchbayError('CONNECT_FAILED', this.#describeEnd());
    this.#outbox.end(reason);
    this.#onEnded?.();
    void this.close();
    this.#listener.ended(reason);
  }

  #describeEnd(): string {
    const { exitCode, signalCode } = this.#child;
    const exit = signalCode ? `The process was ended by ${signalCode}.` : `The process exited with code ${exitCode}.`;
    const cause = exitCode === null && signalCode === null ? this.#endCause : exit;
    const tail = Buffer.from(this.#stderrTail);
    const kept = tail.toString('utf8', Math.max(0, tail.length - this.#settings.limits.stderrTailBytes)).trim();
    if (!kept) return `${cause}`;
    const description = `${cause} The end of its stderr:\n${printable(kept)}`;
    if (!this.#settings.isShared) return description;
    if (!this.#closing) this.#settings.logger.warn(description);
    return `${cause} The server is shared, so its stderr is only in the host's log.`;
  }

  #showStderr(text: string): void {
    if (text === '') return;
    const { limits, logger } = this.#settings;
    this.#stderrTail = (this.#stderrTail + text).slice(-limits.stderrTailBytes);
    if (logger.isDebugEnabled()) logger.debug(`stderr: ${text.trimEnd()}`);
    this.#listener.stderr(text);
  }

  #noiseLogger(): (text: string, parseError?: string) => void {
    const { logger, secrets } = this.#settings;
    const noise = new RedactedStream(secrets);
    return (text, parseError) => {
      const shown = truncate(noise.push(text).trim(), SHOWN_LENGTH);
      // The parser's own message quotes a few characters, which may be part of a secret.
      if (parseError) logger.debug(`Parse error on stdout: ${shown}`);
      else if (shown) logger.debug(`Skipped noise on stdout: ${shown}`);
    };
  }

  /** Requests wait meanwhile: if the message proves endless, they can then go to a new process. */
  #skip(id: RpcId | undefined, hasEnded: boolean): void {
    if (!this.#skipping) {
      this.#settings.logger.warn(this.#tooLarge().message);
      // Until its id is seen, it may be the answer to any request that is under way.
      const suspects = [...this.sent.awaited.keys()];
      this.#skipping = { timer: setTimeout(() => this.#giveUp(), MAX_SKIP_MS), suspects };
      this.#outbox.pause();
    }
    if (id !== undefined) {
      this.#skipping.suspects = [];
      this.#listener.refused(id, this.#tooLarge());
    }
    if (!hasEnded) return;
    clearTimeout(this.#skipping.timer);
    this.#skipping = undefined;
    if (!this.#cancelEnding) this.#outbox.resume();
  }

  #giveUp(): void {
    for (const id of this.#skipping?.suspects ?? []) this.#listener.refused(id as RpcId, this.#tooLarge());
    this.#endCause = 'The process was ended because it sent a message with no end.';
    this.#child.stdout.destroy();
    this.#end();
  }

  #tooLarge(): PatchbayError {
    return tooLarge(this.#settings.limits.maxMessageBytes);
  }
}
