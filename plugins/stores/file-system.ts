import { hashOf } from '../../src/plugin/index.js';

export const PRIVATE_FOLDER = { recursive: true, mode: 0o700 } as const;
const HINT_LENGTH = 32;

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

export function unlessMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT') throw error;
}
