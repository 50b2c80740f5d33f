import type { ConfigHost } from '../../config/hosts.js';
import { type ErrorCode, messageOf, PatchbayError } from '../../contracts/errors.js';
import { ignore } from '../../support/async/waiting.js';
import { terminal } from './terminal.js';

export const EXIT = { failed: 1, usage: 2 } as const;

/** PowerShell takes a bare `--` for itself when it calls a script, such as the `patchbay.ps1` that npm installs. */
export const QUOTE_THE_DASHES = "In PowerShell, quote the dashes: '--'";
export const QUOTE_THE_COMMAND = `To give the program options of its own, put its command in quotes or after --. ${QUOTE_THE_DASHES}`;

/** A mistake in the command line or a config file. The command exits with `EXIT.usage`. */
export class UsageError extends PatchbayError {
  constructor(message: string, code: ErrorCode = 'INVALID_ARGUMENTS') {
    super(code, message);
  }
}

export function asUsageError(error: unknown): never {
  throw error instanceof PatchbayError ? new UsageError(error.message, error.code) : error;
}

/** The options that say where servers come from. */
export const SOURCE_OPTIONS = ['config', 'user', 'from', 'command', 'script', 'url', 'profile'] as const;

export interface CommonOptions {
  readonly config?: string[];
  readonly user?: boolean;
  readonly from?: ConfigHost[];
  readonly command?: string[];
  readonly script?: string[];
  readonly url?: string[];
  readonly profile?: string[];
  readonly server?: string[];
  readonly env?: string[];
  readonly header?: string[];
  readonly input?: string[];
  /** Each option that was typed with a value, in the order of the line. */
  readonly typed?: readonly (readonly [name: string, text: string])[];
  readonly stateDir?: string;
  readonly refresh?: boolean;
  /** The lock file's path. */
  readonly lock?: string;
  /** In milliseconds. */
  readonly timeout?: number;
  readonly json?: boolean;
  readonly embeddings?: string;
  readonly embeddingModel?: string;
  readonly save?: string;
  readonly allowUnknown?: boolean;
  readonly all?: boolean;
}

/** This run of the command: what stops it, and what must be closed before it exits. */
class Invocation {
  readonly #cleanups: (() => unknown)[] = [];
  readonly #stopping = new AbortController();
  /** Aborts on Ctrl-C, or when nobody reads the output any more. */
  readonly signal: AbortSignal = this.#stopping.signal;

  stop(exitCode: number): void {
    if (this.signal.aborted) return;
    process.exitCode = exitCode;
    this.#stopping.abort();
    terminal.silence();
  }

  /** Registers a cleanup; they run in reverse order. Throws if the command has been stopped meanwhile. */
  defer(cleanup: () => unknown): void {
    this.#cleanups.push(cleanup);
    this.signal.throwIfAborted();
  }

  /** For work that ends by itself when the command is stopped: the process does not exit before it has. */
  finish<T>(work: Promise<T>): Promise<T> {
    const ended = work.catch(ignore);
    this.defer(() => ended);
    return work;
  }

  /** Sets the failing exit code without stopping the command. */
  fail(): void {
    if (!this.signal.aborted) process.exitCode = EXIT.failed;
  }

  async cleanUp(): Promise<void> {
    for (let cleanup = this.#cleanups.pop(); cleanup; cleanup = this.#cleanups.pop()) {
      try {
        await cleanup();
      } catch (error) {
        terminal.warn(messageOf(error));
      }
    }
  }
}

export const invocation = new Invocation();
