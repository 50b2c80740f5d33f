import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs, hashOf } from '../../src/plugin/index.js';

export const PRIVATE_FOLDER = { recursive: true, mode: 0o700 } as const;
const HINT_LENGTH = 32;

const BUSY_CODES = new Set(['EPERM', 'EACCES', 'EBUSY']);
const BUSY_ATTEMPTS = 12;

/** The readable prefix is for debugging. The hash makes the name unique, whatever the key's length or characters. */
export function fileNameOf(key: string): string {
  return `${hintOf(key)}_${hashOf(key).slice(0, 40)}`;
}

export function hintOf(key: string): string {
  return key
    .slice(0, HINT_LENGTH)
    .toLowerCase()
    .replace(/[^a-z\d]+/g, '_');
}

/** Windows refuses to replace, remove or open a file for as long as a reader or a virus scanner has it open. */
export async function retryWhileBusy<T>(operation: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await operation();
    } catch (error) {
      if (attempt === BUSY_ATTEMPTS || !BUSY_CODES.has((error as NodeJS.ErrnoException).code ?? '')) throw error;
      await sleep(backoffMs(attempt, 5, 250));
    }
  }
}

export function unlessMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT') throw error;
}
