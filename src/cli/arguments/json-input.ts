import { buffer } from 'node:stream/consumers';
import { tryOrNothing } from '../../contracts/errors.js';
import { readTextFile } from '../../config/text-file.js';
import { DEFAULT_LIMITS } from '../../contracts/limits.js';
import { parseExactly } from '../../support/json/exact-json.js';
import { withHome } from '../../support/process/paths.js';
import { decodeText } from '../../support/text/decode.js';
import { quoted } from '../../support/text/text.js';
import { UsageError } from '../terminal/invocation.js';

export function decode(bytes: Uint8Array, what: string): string {
  const text = decodeText(bytes);
  if (text === undefined) throw new UsageError(`${what} is not UTF-8 text.`);
  return text;
}

export const STDIN = 'The input on stdin';

export const textOnStdin = async (): Promise<string> => decode(await buffer(process.stdin), STDIN);

export const isFromStdin = ([key, value]: [string, string]): boolean => key.endsWith('@') && value === '-';

/** The pairs, with each `key@=path` made `key=<the file's text>`. The path `-` is stdin. */
export function withFilesRead(pairs: readonly [string, string][]): Promise<[string, string][]> {
  if (pairs.filter(isFromStdin).length > 1) throw new UsageError('Only one argument can come from stdin.');
  const read = async ([written, path]: [string, string]): Promise<[string, string]> => {
    if (!written.endsWith('@')) return [written, path];
    const key = written.slice(0, -1);
    if (path === '-') return [key, await textOnStdin()];
    if (path === '') throw new UsageError(`Name a file after ${quoted(`${written}=`)}.`);
    const limit = { maxBytes: DEFAULT_LIMITS.maxMessageBytes, limitName: 'the limit of an argument' };
    const text = await readTextFile(withHome(path), limit).catch(({ message }: Error) => {
      throw new UsageError(`The file for ${quoted(key)}: ${message}`);
    });
    return [key, text];
  };
  return Promise.all(pairs.map(read));
}

/** An integer past 2^53 becomes a `bigint`. The parser's own message would quote the text, which may hold a secret. */
export function parseJson(text: string, what: string, advice = 'Names and text go in double quotes.'): unknown {
  const value = tryOrNothing(() => parseExactly(text.trim()));
  if (value === undefined) throw new UsageError(`${what} is not JSON. ${advice}`);
  JSON.stringify(value, (_, part: unknown) => {
    if (part === Infinity || part === -Infinity) throw tooLarge(what);
    return typeof part === 'bigint' ? 0 : part;
  });
  return value;
}

/** A long id that was rounded would name some other record. */
export function exactNumber(text: string, what: string): number | bigint {
  const number = Number(text);
  const digits = /^([+-]?\d+)(\.0*)?$/.exec(text)?.[1];
  if (digits !== undefined && !Number.isSafeInteger(number)) return BigInt(digits);
  if (Number.isFinite(number)) return number;
  throw tooLarge(what);
}

const tooLarge = (what: string): UsageError => new UsageError(`${what} has a number that is too large to be sent.`);
