import { MAX_TIMER_MS, onAbort, untilAborted } from '../../src/plugin/index.js';

/** Runs `work` until `signal` aborts, or rejects with `message` after `ms`. The signal that it gets aborts at any ending. */
export async function withTimeLimit<T>(
  { ms, message, signal }: { ms: number; message: string; signal: AbortSignal },
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  signal.throwIfAborted();
  const ended = new AbortController();
  const timer = setTimeout(() => ended.abort(new Error(message)), Math.min(ms, MAX_TIMER_MS));
  const stopWatching = onAbort(signal, () => ended.abort(signal.reason));
  try {
    return await untilAborted(work(ended.signal), ended.signal);
  } finally {
    clearTimeout(timer);
    stopWatching();
    ended.abort();
  }
}
