import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import { retryWhileBusy } from '../support/storage/busy-files.js';
import { decodeText } from '../support/text/decode.js';

const DEFAULT_MAX_BYTES = 10 * 1024 * 1024;
const READ_FAILURES: Record<string, string> = {
  ENOENT: 'does not exist',
  EISDIR: 'is a folder, not a file',
  EBUSY: 'is locked by another program',
  EACCES: 'may not be read by this user',
};

/**
 * Whether a path is a regular file that is not empty. Ask before reading a file that the user did not name: an untrusted
 * project may link it to a pipe or a device, which would never end.
 */
export function hasContent(path: string): Promise<boolean> {
  return stat(path).then(
    (file) => file.isFile() && file.size > 0,
    () => false,
  );
}

/** A file's text. It reads at most one byte past `maxBytes`, also from a pipe. `limitName` is for the error's message. */
export async function readTextFile(
  path: string,
  { maxBytes = DEFAULT_MAX_BYTES, limitName = 'the "maxBytes" of a config file', keepsBom = false } = {},
): Promise<string> {
  const end = Math.min(maxBytes, Number.MAX_SAFE_INTEGER);
  const read = (): Promise<Buffer> => buffer(createReadStream(path, { end }));
  const bytes = await retryWhileBusy(read, ['EBUSY']).catch((error: NodeJS.ErrnoException) => {
    const reason = READ_FAILURES[error.code ?? ''] ?? `cannot be read: ${messageOf(error)}`;
    throw new PatchbayError('INVALID_CONFIG', `${path} ${reason}.`, { cause: error });
  });
  if (bytes.length > maxBytes) {
    throw new PatchbayError('TOO_LARGE', `${path} is larger than ${maxBytes} bytes, ${limitName}.`);
  }
  const text = decodeText(bytes, keepsBom);
  if (text === undefined) throw new PatchbayError('INVALID_CONFIG', `${path} is not UTF-8 text. Save it as UTF-8.`);
  return text;
}
