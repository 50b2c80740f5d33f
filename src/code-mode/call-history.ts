import { type ErrorCode, PatchbayError } from '../contracts/errors.js';
import { sizeOf } from './data-size.js';
import type { CallRequest } from './messages.js';
import type { ProgramCall } from './program-result.js';

const MAX_KEPT_BYTES = 8 * 2 ** 20;

export const codeOf = (error: unknown): ErrorCode => (error instanceof PatchbayError ? error.code : 'SERVER_ERROR');
export const serverOf = (error: unknown): string | undefined =>
  error instanceof PatchbayError ? error.server : undefined;

/** A program's calls and their errors, for its `ProgramError`. Arguments and errors are kept while there is room. */
export class CallHistory {
  /** By the call's id. */
  readonly calls: ProgramCall[] = [];
  readonly errors = new Map<number | undefined, unknown>();
  #room = MAX_KEPT_BYTES;

  begin({ id, server, tool, args }: CallRequest): void {
    this.calls[id] = { server, tool, args: this.#takeRoom(args) ? args : undefined, outcome: 'cancelled' };
  }

  end(id: number, outcome: ProgramCall['outcome']): void {
    this.calls[id] = { ...this.calls[id]!, outcome };
  }

  addError(id: number, error: unknown): void {
    if (this.#takeRoom(contentsOf(error))) return void this.errors.set(id, error);
    const server = serverOf(error);
    this.errors.set(id, new PatchbayError(codeOf(error), 'The error of this call was too large to keep.', { server }));
  }

  #takeRoom(value: unknown): boolean {
    const size = sizeOf(value, this.#room);
    if (size > this.#room) return false;
    this.#room -= size;
    return true;
  }
}

/** The parts of an error and of its causes that a server can make large. */
function contentsOf(error: unknown): unknown[] {
  const chain = new Set([error]);
  for (const link of chain) if (link instanceof Error) chain.add(link.cause);
  return [...chain].map((link) => (link instanceof Error ? [link.message, (link as { data?: unknown }).data] : link));
}
