import type { FlatNode } from './flatten.js';

export interface ProgramLimits {
  /** The program's running time, in milliseconds. Waiting for tools or the user does not count. By default, 10,000. */
  readonly timeout: number;
  /** By default, 64 MiB. A limit below 10 MiB acts as 10 MiB. */
  readonly memoryBytes: number;
  /** The maximum number of tool calls in one program. By default, 100. */
  readonly maxCalls: number;
  /** The limit on the characters of the logs and the returned value's JSON together. By default, 50,000. */
  readonly maxOutputChars: number;
}

const MIN_MEMORY_BYTES = 10 * 2 ** 20;

/** `memoryBytes` as it acts on data that enters or leaves the engine, whose heap has a least size. */
export const roomOf = ({ memoryBytes }: ProgramLimits): number => Math.max(memoryBytes, MIN_MEMORY_BYTES);

export interface Program {
  readonly code: string;
  readonly limits: ProgramLimits;
  /** Each server with the tools that are known so far, for `Object.keys`. */
  readonly names: readonly (readonly [string, readonly string[]])[];
}

export interface CallResponse {
  readonly id: number;
  readonly value?: unknown;
  /** The fields of the error that a failed call throws in the program. */
  readonly error?: { readonly code: string; readonly message: string; readonly structuredContent?: unknown };
  /** The whole response, flattened, if it is nested too deeply for `postMessage`. */
  readonly nodes?: readonly FlatNode[];
}

export interface CallRequest {
  readonly id: number;
  readonly server: string;
  readonly tool: string;
  readonly args: unknown;
}

export type LimitName = keyof ProgramLimits | 'stack';

export type WorkerMessage =
  | { type: 'compiling' | 'started' }
  | ({ type: 'call' } & CallRequest)
  // The response to this call is no longer in the worker's queue.
  | { type: 'taken'; id: number }
  | { type: 'log'; text: string }
  // After `returned` or `threw`, the worker can be reused. `callId` is the call whose error was not caught.
  | { type: 'returned'; value: unknown }
  | { type: 'threw'; message: string; line?: number; callId?: number }
  // After `exceeded`, the worker may still be busy, and must be terminated.
  | { type: 'exceeded'; limit: LimitName; line?: number };
