import { tryOrNothing } from '../../contracts/errors.js';

/**
 * UTF-8 bytes as text, without a leading byte order mark unless `keepsBom` is set. Gives `undefined` for binary data and
 * for other encodings, which would otherwise be passed on as U+FFFD. A NUL counts as binary.
 */
export function decodeText(bytes: Uint8Array, keepsBom = false): string | undefined {
  if (bytes.includes(0)) return undefined;
  return tryOrNothing(() => new TextDecoder('utf-8', { fatal: true, ignoreBOM: keepsBom }).decode(bytes));
}
