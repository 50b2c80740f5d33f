import { readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import type { Progress } from '@modelcontextprotocol/sdk/types.js';
import { type ErrorCode, messageOf, PatchbayError } from '../../contracts/errors.js';
import { INTERNAL_ERROR } from '../../contracts/protocol.js';
import type { ServerConfig, ServerStatus } from '../../index.js';
import { LineSplitter } from '../../rpc/line-splitter.js';
import type { Fields, RpcNotification } from '../../rpc/messages.js';
import { RpcPeer } from '../../rpc/peer.js';
import { RpcError } from '../../rpc/rpc-error.js';
import { parseExactly, stringifyExactly } from '../../support/json/exact-json.js';
import { hashOf, jsonOrNothing } from '../../support/json/json.js';
import { PACKAGE_INFO } from '../../support/mcp/package-info.js';
import type { LoadMode, LogEntry } from '../session/command-session.js';
import { type CommonOptions, UsageError } from '../terminal/invocation.js';
import { SocketWriter } from './socket-writer.js';

// A connection opens with one line each way: a `Greeting`, and a `DaemonStatus`. Every version must keep those two, so
// that it can show and stop any other. The daemon then closes it, except after `use`, when both ends speak JSON-RPC:
// the command requests `load` and the operations, and the daemon requests `elicit` and sends `DaemonNotifications`.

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

/** The settings that may differ between commands with the same sources. */
export interface CommandSettings extends Pick<CommonOptions, 'timeout' | 'embeddings' | 'embeddingModel'> {
  readonly embeddingsKey: string;
  readonly nameScope: string;
  readonly canAsk: boolean;
  readonly isDebugging: boolean;
}

export interface LoadParams {
  /** The servers as the command has read them, with its own environment variables. */
  readonly servers: [name: string, config: ServerConfig][];
  readonly mode: LoadMode;
}

export interface SerializedError {
  readonly message: string;
  readonly code?: ErrorCode;
  readonly isUsage?: boolean;
}

interface DaemonNotifications {
  readonly statuses: { statuses: (Pick<ServerStatus, 'name' | 'state'> & { error?: SerializedError })[] };
  readonly log: LogEntry;
  /** These two are for the `onProgress` and `onNotification` of the running operation. */
  readonly progress: Progress;
  readonly event: Required<RpcNotification>;
  /** The writer's own notice of how many logs and events it has dropped. */
  readonly 'notifications/message': { data: string };
}

/** Each of these replaces the one before, so a command that is not reading later gets only the newest. */
const LATEST_ONLY: readonly string[] = ['statuses', 'progress'] satisfies (keyof DaemonNotifications)[];

/** Identifies the build. Installs from git can share a version, but the entry file names chunks by content hash. */
export const thisBuild = (): string => hashOf([PACKAGE_INFO.version, readFileSync(process.argv[1] ?? '', 'utf8')]);

export function serializeError(error: unknown): SerializedError {
  const code = error instanceof PatchbayError ? error.code : undefined;
  return { message: messageOf(error), code, isUsage: error instanceof UsageError };
}

export function deserializeError({ message, code, isUsage }: SerializedError): Error {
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

/** Calls `onLine` with each line, until the returned function is called. */
function readLines(socket: Socket, onLine: (line: string) => void): () => void {
  // No limit, so that whatever a command can send or receive by itself also passes through the daemon.
  const { push } = new LineSplitter({ onLine, onTooLong: (error) => socket.destroy(error), maxBytes: Infinity });
  socket.on('data', push);
  return () => socket.off('data', push);
}

/** The first line, parsed. `undefined` if the socket closes first. The other end must then wait for a reply. */
export function firstMessage(socket: Socket): Promise<unknown> {
  return new Promise((resolve) => {
    const stop = readLines(socket, (line) => {
      stop();
      resolve(jsonOrNothing(line));
    });
    socket.once('close', () => resolve(undefined));
  });
}

/** One end of the connection between a command and the daemon. Errors keep their class and code across it. */
export class DaemonChannel {
  readonly #peer: RpcPeer;
  readonly #writer: SocketWriter;

  constructor(
    socket: Socket,
    onRequest: (method: string, params: Fields, signal: AbortSignal) => unknown,
    listeners: { [Name in keyof DaemonNotifications]?: (params: DaemonNotifications[Name]) => void } = {},
  ) {
    const writer = (this.#writer = new SocketWriter(socket));
    this.#peer = new RpcPeer({
      send(message) {
        // A command reads the statuses when it has its result, so they must arrive first.
        for (const method of LATEST_ONLY) writer.flushHeld(method);
        writer.send(message);
      },
      onNotification: ({ method, params }) => listeners[method as keyof DaemonNotifications]?.(params as never),
      async onRequest({ method, params = {} }, signal) {
        try {
          return { value: await onRequest(method, params, signal) };
        } catch (error) {
          throw new RpcError(INTERNAL_ERROR, messageOf(error), serializeError(error));
        }
      },
    });
    readLines(socket, (line) => {
      try {
        this.#peer.receive(parseExactly(line));
      } catch {
        socket.destroy();
      }
    });
    const ended = '"patchbay up" ended before this command did. A call that was under way may or may not have run.';
    const close = (): void => this.#peer.close(new PatchbayError('OUTCOME_UNKNOWN', ended));
    if (socket.destroyed) close();
    else socket.once('close', close);
  }

  async request(method: string, params: object, signal?: AbortSignal): Promise<unknown> {
    // A server may withdraw a question and ask another without end, so these must not pile up in the socket either.
    while (this.#writer.isCongested) await this.#writer.drained(signal);
    try {
      return ((await this.#peer.request(method, params, { signal })) as Fields).value;
    } catch (error) {
      throw error instanceof RpcError && error.data ? deserializeError(error.data as SerializedError) : error;
    }
  }

  notify<Name extends keyof DaemonNotifications>(method: Name, params: DaemonNotifications[Name]): void {
    this.#writer.notify({ method, params: { ...params } }, LATEST_ONLY.includes(method) ? method : undefined);
  }
}
