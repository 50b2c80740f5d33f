import { LinkedList } from './linked-list.js';

/** Node's timers fire at once when given more than this. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** How long a manager's `close` waits for a plugin or a user's client to close. */
export const CLOSE_BOUND_MS = 15_000;

export const ignore = (): void => {};

const watchers = new WeakMap<AbortSignal, LinkedList<() => void>>();

function notifyWatchers(this: AbortSignal): void {
  for (const watcher of watchers.get(this)?.items ?? []) watcher();
}

/**
 * Calls `watcher` when `signal` aborts, or at once if it has, until the returned function is called.
 * A signal gets one listener however many calls share it, so Node prints no leak warning.
 */
export function onAbort(signal: AbortSignal | undefined, watcher: () => void): () => void {
  if (signal?.aborted) watcher();
  if (!signal || signal.aborted) return ignore;
  const all = watchers.get(signal) ?? new LinkedList();
  if (!all.first) {
    watchers.set(signal, all);
    signal.addEventListener('abort', notifyWatchers, { once: true });
  }
  const link = all.push(watcher);
  return () => {
    all.delete(link);
    if (!all.first) signal.removeEventListener('abort', notifyWatchers);
  };
}

/** Stops waiting for `work` when `signal` aborts. The work itself goes on. */
export function untilAborted<T>(
  work: Promise<T>,
  signal: AbortSignal | undefined,
  toError: (reason: unknown) => unknown = (reason) => reason,
): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const stop = onAbort(signal, () => reject(toError(signal.reason)));
    work.then(resolve, reject);
    work.then(stop, stop);
  });
}

/** Resolves when `work` settles or `ms` have passed, and leaves no timer behind. */
export function settledWithin(work: Promise<unknown>, ms: number): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, Math.min(ms, MAX_TIMER_MS));
    const done = (): void => {
      clearTimeout(timer);
      resolve();
    };
    work.then(done, done);
  });
}

/** A delay that doubles with each failure, with jitter so that clients do not return in step. */
export function backoffMs(failures: number, firstMs = 100, mostMs = 30_000): number {
  return Math.min(mostMs, firstMs * 2 ** (failures - 1)) * (0.5 + Math.random() / 2);
}

/** Resolves after `ms`, or rejects with the reason of `signal`. */
export function delay(ms: number, signal?: AbortSignal): Promise<void> {
  let timer: NodeJS.Timeout;
  const passed = new Promise<void>((resolve) => (timer = setTimeout(resolve, ms)));
  return untilAborted(passed, signal).finally(() => clearTimeout(timer));
}

/** Like `then`, but a value that is no promise is handled at once. */
export function andThen<T, Next>(
  value: T | Promise<T>,
  next: (value: T) => Next | Promise<Next>,
): Next | Promise<Next> {
  return value instanceof Promise ? value.then(next) : next(value);
}
