import { readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import type { ServerConfig } from '../../contracts/config.js';
import { type ErrorCode, messageOf, PatchbayError } from '../../contracts/errors.js';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { hashOf } from '../../support/json/json.js';
import { PACKAGE_INFO } from '../../support/mcp/package-info.js';
import type { LoadMode } from '../session/base-session.js';
import { type CommonOptions, UsageError } from '../terminal/invocation.js';

// A connection opens with a line each way: a `Greeting`, and a `DaemonStatus`. Every version must keep those two, so
// that it can show and stop any other. After `use`, the connection speaks MCP to a gateway whose tools are `load` and
// the commands' operations. Their results are `Outcome`s, which no rule for a server's results can change.

export type Greeting =
  | { readonly request: 'status' | 'stop' }
  | { readonly request: 'stop-servers'; readonly servers: readonly string[] }
  | { readonly request: 'use'; readonly build: string; readonly settings: CommandSettings };

export interface DaemonStatus {
  readonly pid: number;
  readonly version: string;
  readonly build: string;
  readonly socket: string;
  /** Where `up` was run. */
  readonly folder: string;
  readonly files: readonly string[];
  readonly idleSeconds: number;
  readonly servers: readonly { readonly name: string; readonly state: string; readonly error?: string }[];
}

/** What belongs to one command, and not to its sources. */
export interface CommandSettings extends Pick<CommonOptions, 'timeout' | 'embeddings' | 'embeddingModel'> {
  readonly embeddingsKey: string;
  readonly nameScope: string;
  readonly canAsk: boolean;
  readonly isDebugging: boolean;
}

export interface LoadParams {
  /** As the command has read them, with its own variables. */
  readonly servers: [name: string, config: ServerConfig][];
  readonly mode: LoadMode;
}

export interface Failure {
  readonly message: string;
  readonly code?: ErrorCode;
  readonly isUsage?: boolean;
}

export interface Outcome {
  readonly value?: unknown;
  readonly failure?: Failure;
}

export const NOTIFICATIONS = {
  statuses: 'notifications/patchbay/statuses',
  log: 'notifications/patchbay/log',
  /** For the `onProgress` and `onNotification` of the operation under way. */
  progress: 'notifications/patchbay/progress',
  event: 'notifications/patchbay/event',
} as const;

/** Installs from git share a version. The entry file names its chunks by their contents, so it tells them apart. */
export const thisBuild = (): string => hashOf([PACKAGE_INFO.version, readFileSync(process.argv[1] ?? '', 'utf8')]);

export function failureOf(error: unknown): Failure {
  const code = error instanceof PatchbayError ? error.code : undefined;
  return { message: messageOf(error), code, isUsage: error instanceof UsageError };
}

export function errorOf({ message, code, isUsage }: Failure): Error {
  if (isUsage) return new UsageError(message, code);
  return code ? new PatchbayError(code, message) : new Error(message);
}

/** A program with no `cwd` starts in the current folder, which is therefore part of its config. */
export function withFolder(config: ServerConfig): ServerConfig {
  const { command, script, cwd } = config as Record<string, unknown>;
  const isLocal = command !== undefined || (typeof script === 'string' && !/^https?:/i.test(script));
  return isLocal && cwd === undefined ? ({ ...config, cwd: process.cwd() } as ServerConfig) : config;
}

export function writeLine(socket: Socket, message: object): void {
  if (socket.writable) socket.write(`${stringifyExactly(message)}\n`);
}

/** Calls `receive` with each line, until the returned function is called. `readline` would also split at U+2028. */
export function onLines(socket: Socket, receive: (line: string) => void): () => void {
  let partial = '';
  const read = (text: string): void => {
    const lines = text.split('\n');
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? '';
    for (const line of lines) receive(line);
  };
  socket.setEncoding('utf8').on('data', read);
  return () => socket.off('data', read);
}

/** `undefined` if the socket closes first. The other side must send nothing more until it is answered. */
export function firstLine(socket: Socket): Promise<string | undefined> {
  return new Promise((resolve) => {
    const stop = onLines(socket, (line) => {
      stop();
      resolve(line);
    });
    socket.once('close', () => resolve(undefined));
  });
}
