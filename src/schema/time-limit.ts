import { setImmediate as nextTurn } from 'node:timers/promises';
import { createContext, Script } from 'node:vm';
import { ignore } from '../support/async/waiting.js';

/** With the allowance below, this keeps a block of the event loop under 250 ms, with room for one slow step. */
const TIME_LIMIT_MS = 200;
/** Once time-limited work has taken this long in one turn of the event loop, further work waits for another turn. */
const TURN_ALLOWANCE_MS = 10;
const MAX_ATTEMPTS = 3;
const MAX_BUSY_LIMIT_MS = 2000;
/** If the process had at least this share of a CPU, a timeout is blamed on the work and not on the machine's load. */
const FULL_PROCESSOR_SHARE = 0.9;

export class TimeLimitError extends Error {
  /** `processorShare` is the share of the time limit for which this process had a CPU, up to 1. */
  constructor(
    limitMs: number,
    readonly processorShare: number,
  ) {
    super(`it timed out after ${limitMs} ms`);
  }
}

let sandbox: { script: Script; context: { work?: () => unknown } } | undefined;
let spentThisTurn: number | undefined;
let queue: Promise<unknown> = Promise.resolve();

/**
 * Runs synchronous work, and rejects if it takes too long. It runs at once unless this turn's allowance is spent, so
 * that many calls never add up to one long block. `extraMs` is for work that grows with a large input.
 *
 * Work that timed out because the machine was busy is retried, with a limit that is scaled to give it the usual CPU
 * time.
 */
export function withinTimeLimit<T>(work: () => T, extraMs = 0): Promise<T> {
  return attempt(work, TIME_LIMIT_MS + extraMs, FULL_PROCESSOR_SHARE);
}

/** Like `withinTimeLimit`, but retries after any timeout. For one-off work, which is slow until V8 optimises it. */
export function withRetries<T>(work: () => T): Promise<T> {
  return attempt(work, TIME_LIMIT_MS, Infinity);
}

async function attempt<T>(work: () => T, usualLimitMs: number, retriesBelowShare: number): Promise<T> {
  let limitMs = usualLimitMs;
  for (let count = 1; ; count++) {
    try {
      return await schedule(work, Math.ceil(limitMs));
    } catch (error) {
      if (!(error instanceof TimeLimitError) || count === MAX_ATTEMPTS) throw error;
      if (error.processorShare * limitMs >= retriesBelowShare * usualLimitMs) throw error;
      limitMs = Math.min(usualLimitMs / error.processorShare, Math.max(2 * usualLimitMs, MAX_BUSY_LIMIT_MS));
    }
  }
}

function schedule<T>(work: () => T, limitMs: number): T | Promise<T> {
  if (!isTurnSpent()) return runInterruptibly(work, limitMs);
  const result = queue.then(async () => {
    while (isTurnSpent()) await nextTurn();
    return runInterruptibly(work, limitMs);
  });
  queue = result.then(ignore, ignore);
  return result;
}

const isTurnSpent = (): boolean => (spentThisTurn ?? 0) > TURN_ALLOWANCE_MS;

/** Only `vm` can interrupt JavaScript. It starts a thread for each run, so cheap work should not come here. */
function runInterruptibly<T>(work: () => T, limitMs: number): T {
  sandbox ??= { script: new Script('work()'), context: createContext({}) };
  const { script, context } = sandbox;
  const start = performance.now();
  const usage = process.cpuUsage();
  if (spentThisTurn === undefined) void resetAllowanceNextTurn();
  context.work = work;
  try {
    return script.runInContext(context, { timeout: limitMs }) as T;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    const { user, system } = process.cpuUsage(usage);
    throw new TimeLimitError(limitMs, Math.min(1, (user + system) / 1000 / limitMs));
  } finally {
    context.work = undefined;
    spentThisTurn = (spentThisTurn ?? 0) + performance.now() - start;
  }
}

async function resetAllowanceNextTurn(): Promise<void> {
  // The first callback may run right after this turn's I/O. Only the second is sure to follow timers and more I/O.
  await nextTurn();
  await nextTurn();
  spentThisTurn = undefined;
}
