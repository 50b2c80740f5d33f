import { isUtf8 } from 'node:buffer';
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { messageOf, PatchbayError } from '../contracts/errors.js';

const READ_FAILURES: Record<string, string> = {
  ENOENT: 'does not exist',
  EISDIR: 'is a folder, not a file',
  EACCES: 'may not be read by this user',
};

/** For a file that nobody named. A pipe or a device, to which a stranger's project may link, would never end. */
export function hasContent(path: string): Promise<boolean> {
  return stat(path).then(
    (file) => file.isFile() && file.size > 0,
    () => false,
  );
}

export async function readTextFile(path: string, maxBytes: number, limitName?: string): Promise<string> {
  return (await readUtf8File(path, maxBytes, limitName)).replace(/^\ufeff/, '');
}

/** A file's text, with its BOM. It reads one byte past `maxBytes` at most, also from a pipe. */
export async function readUtf8File(
  path: string,
  maxBytes: number,
  limitName = 'the "maxBytes" of a config file',
): Promise<string> {
  const bytes = await buffer(createReadStream(path, { end: maxBytes })).catch((error: NodeJS.ErrnoException) => {
    const reason = READ_FAILURES[error.code ?? ''] ?? `cannot be read: ${messageOf(error)}`;
    throw new PatchbayError('INVALID_CONFIG', `${path} ${reason}.`, { cause: error });
  });
  if (bytes.length > maxBytes) {
    throw new PatchbayError('TOO_LARGE', `${path} is larger than ${maxBytes} bytes, ${limitName}.`);
  }
  // UTF-16 without a BOM is valid UTF-8 as long as it is ASCII, but for its zeros.
  if (!isUtf8(bytes) || bytes.includes(0)) {
    throw new PatchbayError('INVALID_CONFIG', `${path} is not UTF-8 text. Save it as UTF-8.`);
  }
  return bytes.toString();
}
