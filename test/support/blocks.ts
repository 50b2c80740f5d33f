import { existsSync, readFileSync } from 'node:fs';

const THREAD_STATS = '/proc/thread-self/schedstat';
const hasThreadStats = existsSync(THREAD_STATS);

/** The milliseconds for which the event loop's thread has had a CPU. Off Linux, it is the time that the loop was busy. */
export function loopCpuMs(): number {
  if (!hasThreadStats) return performance.eventLoopUtilization().active;
  return Number.parseInt(readFileSync(THREAD_STATS, 'latin1')) / 1e6;
}

/** The most CPU time, in milliseconds, that the event loop spends between two timers while `work` runs. */
export async function longestBlockOf(work: () => Promise<unknown>): Promise<number> {
  let last = loopCpuMs();
  let longest = 0;
  const tick = (): void => {
    const now = loopCpuMs();
    longest = Math.max(longest, now - last);
    last = now;
  };
  const timer = setInterval(tick, 4);
  try {
    await work();
  } finally {
    clearInterval(timer);
  }
  tick();
  return longest;
}
