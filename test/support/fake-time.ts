import { onTestFinished, vi } from 'vitest';

/** Stops the clock for the rest of a test. Puppets that start later run in memory, since a socket would race it. */
export function useFakeTime() {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'Date', 'performance'] });
  onTestFinished(() => vi.useRealTimers());
}

/** Moves the clock on, and runs all that falls due. */
export const pass = (ms) => vi.advanceTimersByTimeAsync(ms);

/** Gives `value` when the clock has moved on by `ms`. */
export const after = (ms, value) => new Promise((resolve) => setTimeout(resolve, ms, value));
