import type { ContentBlock } from '@modelcontextprotocol/sdk/types.js';
import { type ErrorCode, type ErrorDetails, PatchbayError } from '../contracts/errors.js';
import { propertyAccess } from '../schema/printing/source-text.js';
import { truncate } from '../support/text/text.js';

const MAX_GROUPS = 20;

export interface ProgramResult {
  /** What the program returned, as plain data. Unlike JSON, it keeps a `bigint`, `NaN` and the infinities. */
  readonly value: unknown;
  /** One entry for each call of `console.log` or another console method. */
  readonly logs: string[];
  /** The images, audio and files of the calls whose results the program returned or logged, if there are any. */
  readonly media?: ContentBlock[];
}

export interface ProgramCall {
  readonly server: string;
  readonly tool: string;
  readonly args: unknown;
  /** As in `calls$`. A `cancelled` call was in flight when the program ended, and may have taken effect. */
  readonly outcome: 'ok' | 'tool-error' | 'failed' | 'cancelled';
}

interface ProgramErrorDetails extends ErrorDetails {
  readonly line?: number;
  readonly calls?: readonly ProgramCall[];
  readonly logs?: readonly string[];
}

/** A program that did not return. Its calls are not undone, so the message lists them, though not their arguments. */
export class ProgramError extends PatchbayError {
  /** Counted from 1. It is unknown for an abort, for some limits, and if the thrown value is not an `Error`. */
  readonly line: number | undefined;
  readonly calls: readonly ProgramCall[];
  readonly logs: readonly string[];

  constructor(code: ErrorCode, reason: string, { line, calls = [], logs = [], ...details }: ProgramErrorDetails = {}) {
    super(code, `The program failed${line ? ` at line ${line}` : ''}: ${reason}\n${describeCalls(calls)}`, details);
    this.line = line;
    this.calls = calls;
    this.logs = logs;
  }
}

/** The expression by which a program refers to a server or a tool, such as `tools.files.read`. */
export function pathOf(...names: string[]): string {
  return `tools${names.map((name) => propertyAccess(truncate(name, 200))).join('')}`;
}

function describeCalls(calls: readonly ProgramCall[]): string {
  if (calls.length === 0) return 'It had made no calls.';
  const groups: { text: string; count: number }[] = [];
  for (const { server, tool, outcome } of calls) {
    const text = `${pathOf(server, tool)}: ${outcome === 'cancelled' ? 'cancelled, but may have taken effect' : outcome}`;
    const last = groups.at(-1);
    if (last?.text === text) last.count++;
    else groups.push({ text, count: 1 });
  }
  const lines = groups
    .map(({ text, count }) => `- ${text}${count > 1 ? ` (${count} calls)` : ''}`)
    .slice(0, MAX_GROUPS);
  const more = groups.slice(MAX_GROUPS).reduce((sum, { count }) => sum + count, 0);
  return ['These calls were made, and are not undone:', ...lines, ...(more > 0 ? [`- ${more} more`] : [])].join('\n');
}
