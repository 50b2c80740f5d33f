import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs } from '../async/waiting.js';

const BUSY_CODES = ['EPERM', 'EACCES', 'EBUSY'];
const MAX_BUSY_MS = 2000;

/**
 * Windows refuses to replace, remove or open a file for as long as a reader or a virus scanner has it open, and so does
 * a folder that it shares with another system. This tries again for two seconds, after an error with one of `codes`.
 */
export async function retryWhileBusy<T>(
  operation: () => Promise<T>,
  codes: readonly string[] = BUSY_CODES,
): Promise<T> {
  for (let attempt = 1, waitedMs = 0; ; attempt++) {
    try {
      return await operation();
    } catch (error) {
      if (waitedMs >= MAX_BUSY_MS || !codes.includes((error as NodeJS.ErrnoException).code ?? '')) throw error;
      const pauseMs = backoffMs(attempt, 5, 250);
      waitedMs += pauseMs;
      await sleep(pauseMs);
    }
  }
}
