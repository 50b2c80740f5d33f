import { closeSync, openSync, readSync } from 'node:fs';
import { basename } from 'node:path';

const MAX_SHEBANG_BYTES = 1024;

/**
 * The interpreter and its arguments from a script's first line, or none. Reading it here makes it work with CRLF,
 * without the executable bit, and on Windows. `/usr/bin/env` is left out where it only looks a program up.
 */
export function shebangOf(path: string, split: (line: string) => string[]): string[] {
  const head = Buffer.alloc(MAX_SHEBANG_BYTES);
  const file = openSync(path, 'r');
  let text: string;
  try {
    text = new TextDecoder().decode(head.subarray(0, readSync(file, head)));
  } finally {
    closeSync(file);
  }
  const words = split(/^#!(.*)/.exec(text)?.[1] ?? '');
  const rest = words.slice(words[1] === '-S' ? 2 : 1);
  const isLookUp = basename(words[0] ?? '') === 'env' && rest[0] !== undefined && !/^-|=/.test(rest[0]);
  return isLookUp ? rest : words;
}
