// Release 0.1.0 did not store a record's key. Its file name keeps 32 characters of the key, without case or punctuation.
import { hashOf } from '../../src/plugin/index.js';
import { hintOf } from './file-system.js';

const KINDS = ['catalogue', 'approval', 'vectors', 'oauth-tokens', 'oauth-server', 'oauth-client'];
const ID_LENGTH = 64;

/** Matches the names that release 0.1.0 could give to records under `prefix`. */
export function legacyNamePattern(prefix: string): RegExp {
  const starts = KINDS.flatMap((kind) => [`${prefix}${kind}/`, `${prefix}damaged/${kind}/`]);
  const hints = starts.map((start) => {
    const idDigits = hintOf(start + '0'.repeat(ID_LENGTH)).length - hintOf(start).length;
    return `${hintOf(start)}[\\da-f]{${idDigits}}`;
  });
  return new RegExp(`^(?:${hints.join('|')})_[\\da-f]{40}$`);
}

/** The name of the marker file which records that release 0.1.0's records under `prefix` were purged. */
export function erasureNameOf(prefix: string): string {
  return `erased_${hashOf(prefix).slice(0, 40)}`;
}

/** Each prefix of the key that ends with a slash. */
export function prefixesOf(key: string): string[] {
  return [...key.matchAll(/\//g)].map(({ index }) => key.slice(0, index + 1));
}
