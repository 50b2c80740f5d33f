// What the host and the worker that runs a program say to each other.

import type { FlatNode } from './flatten.js';

export interface ProgramLimits {
  /** The program's own running time, in milliseconds. Waits for tools and people do not count. By default, 10,000. */
  readonly timeout: number;
  /** By default, 64 MiB. The engine cannot hold a program to less than 10 MiB. */
  readonly memoryBytes: number;
  /** The most tool calls of one program. By default, 100. */
  readonly maxCalls: number;
  /** The most characters of logs and of the returned value's JSON, together. By default, 50,000. */
  readonly maxOutputChars: number;
}

export interface Program {
  readonly code: string;
  readonly limits: ProgramLimits;
  /** Each server with the tools that are known so far, for `Object.keys`. */
  readonly names: readonly (readonly [string, readonly string[]])[];
}

/** The fields of the error that a failed call throws in the program. */
export interface CallError {
  readonly code: string;
  readonly message: string;
  readonly structuredContent?: unknown;
}

export interface CallResponse {
  readonly id: number;
  readonly value?: unknown;
  readonly error?: CallError;
  /** The whole settlement, where it is nested too deeply to be sent as it is. */
  readonly nodes?: readonly FlatNode[];
}

export interface CallRequest {
  /** Calls are numbered from 0. */
  readonly id: number;
  readonly server: string;
  readonly tool: string;
  readonly args: unknown;
}

export type LimitName = keyof ProgramLimits | 'stack';

export type HostMessage = ({ type: 'run' } & Program) | ({ type: 'settle' } & CallResponse);

export type WorkerMessage =
  | { type: 'compiling' }
  | { type: 'started' }
  | ({ type: 'call' } & CallRequest)
  | { type: 'log'; text: string }
  // After these two, the worker can take another program. `callId` is the call whose error was not caught.
  | { type: 'returned'; value: unknown }
  | { type: 'threw'; message: string; line?: number; callId?: number }
  // After this one, it may still be busy, and has to be terminated.
  | { type: 'exceeded'; limit: LimitName; line?: number };
