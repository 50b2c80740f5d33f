import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../contracts/errors.js';
import { settledWithin } from '../../support/async/waiting.js';
import { printData } from '../../support/json/deep-json.js';
import { isRecord } from '../../support/json/json.js';
import { truncate } from '../../support/text/text.js';

export const DEFAULT_TIMEOUT_MS = 5000;
const POLL_MS = 5;
const MAX_SHOWN_CHARS = 100;
/** How long to wait for something that must not happen. A slow machine can hide a fault this way, but not invent one. */
const QUIET_MS = 50;

export const pause = (): Promise<void> => sleep(QUIET_MS);

export const range = (length: number): number[] => Array.from({ length }, (_, index) => index);

export const shown = (value: unknown): string => truncate(printData(value), MAX_SHOWN_CHARS);

export function demand(holds: boolean, otherwise: string): asserts holds {
  if (!holds) throw new Error(otherwise);
}

/** Awaits one of a plugin's methods, and names it in the error if it fails or hangs. */
export async function step<T>(name: string, timeout: number, work: () => T | Promise<T>): Promise<T> {
  let isSettled = false;
  const result = (async () => work())().finally(() => (isSettled = true));
  await settledWithin(result, timeout);
  // After a stall of the process, timers run before the I/O that is ready.
  if (!isSettled) await nextTurn();
  demand(isSettled, `${name} did not finish within the "timeout" of ${timeout} ms.`);
  return result.catch((cause: unknown) => {
    throw new Error(`${name} failed: ${messageOf(cause)}`, { cause });
  });
}

/** A `step` for a method that must return a promise. */
export function asyncStep<T>(name: string, timeout: number, work: () => Promise<T>): Promise<T> {
  return step(name, timeout, () => {
    const result: unknown = work();
    demand(isRecord(result) && typeof result.then === 'function', 'it must return a promise.');
    return result as unknown as Promise<T>;
  });
}

/** Polls, and resolves to whether it happened. It looks once more after the time is up, in case the process stalled. */
export async function happensWithin(ms: number, hasHappened: () => boolean | Promise<boolean>): Promise<boolean> {
  const deadline = performance.now() + ms;
  for (;;) {
    const isLastLook = performance.now() > deadline;
    if (await hasHappened()) return true;
    if (isLastLook) return false;
    await sleep(POLL_MS);
  }
}

/** The rules that one plugin has broken. */
export class Findings {
  readonly #failures: Error[] = [];

  constructor(private readonly subject: string) {}

  async check(rule: string, work: () => Promise<unknown>): Promise<void> {
    await work().catch((cause: unknown) => this.#failures.push(new Error(`${rule}: ${messageOf(cause)}`, { cause })));
  }

  throwIfAny(): void {
    if (this.#failures.length === 0) return;
    const list = this.#failures.map(({ message }) => `\n- ${message}`).join('');
    throw new Error(`${this.subject} breaks the contract:${list}`, { cause: this.#failures[0] });
  }
}
