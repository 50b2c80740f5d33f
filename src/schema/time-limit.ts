import { createContext, Script } from 'node:vm';
import { inTurn, type WorkOwner } from '../support/async/turns.js';
import { platform } from '../support/platform/index.js';

const MAX_ATTEMPTS = 3;
/** Work that had at least this share of its CPU time is blamed for a timeout. With less, the machine was busy. */
const FULL_SHARE = 0.7;

export interface TimeLimit {
  readonly owner: WorkOwner;
  /** The CPU time that the work may take. */
  readonly ms: number;
  /** How far the limit is raised on a busy machine, to give the work that CPU time. */
  readonly maxMs: number;
}

export class TimeLimitError extends Error {
  /** `cpuMs` is the CPU time that the work had. */
  constructor(
    private readonly limitMs: number,
    readonly cpuMs: number,
  ) {
    super(`it timed out after ${Math.round(limitMs)} ms`);
  }

  get wasMachineBusy(): boolean {
    return this.cpuMs < FULL_SHARE * this.limitMs;
  }
}

let sandbox: { script: Script; context: { work?: () => unknown } } | undefined;

/** Runs synchronous work in its tenant's turn, and rejects if it takes too long. It retries if the machine was busy. */
export function withinTimeLimit<T>(work: () => T, limit: TimeLimit): Promise<T> {
  return attempt(work, limit, false);
}

/** Like `withinTimeLimit`, but retries after any timeout. For one-off work, which is slow until V8 optimises it. */
export function withRetries<T>(work: () => T, limit: TimeLimit): Promise<T> {
  return attempt(work, limit, true);
}

async function attempt<T>(work: () => T, { owner, ms, maxMs }: TimeLimit, alwaysRetries: boolean): Promise<T> {
  let timeout = ms;
  for (let count = 1; ; count++) {
    owner.signal.throwIfAborted();
    try {
      return await inTurn(owner, () => runInterruptibly(work, ms, Math.ceil(timeout)));
    } catch (error) {
      if (!(error instanceof TimeLimitError) || count === MAX_ATTEMPTS) throw error;
      if (error.wasMachineBusy) timeout = Math.min((timeout * ms) / error.cpuMs, maxMs);
      else if (!alwaysRetries) throw error;
    }
  }
}

/** Only `vm` can interrupt JavaScript. It starts a thread for each run, so cheap work should not come here. */
function runInterruptibly<T>(work: () => T, limitMs: number, timeout: number): T {
  sandbox ??= { script: new Script('work()'), context: createContext({}) };
  const { script, context } = sandbox;
  const start = cpuTime();
  context.work = work;
  try {
    // With `displayErrors`, Node can abort the whole process if this thread is terminated meanwhile.
    return script.runInContext(context, { timeout, displayErrors: false }) as T;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    throw new TimeLimitError(limitMs, Math.max(0, cpuTime() - start));
  } finally {
    context.work = undefined;
  }
}

let hasThreadTimes = true;

/** The milliseconds for which this thread has run. Where that is not known, it is the whole process's time. */
function cpuTime(): number {
  const ms = hasThreadTimes ? platform.threadTime() : undefined;
  if (ms !== undefined) return ms;
  hasThreadTimes = false;
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}
