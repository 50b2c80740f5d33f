import { isUtf8 } from 'node:buffer';
import { visit } from 'jsonc-parser';
import { jsonOrNothing } from '../support/json.js';
import { UsageError } from './invocation.js';

/** Text from stdin, without its BOM. Bytes of another encoding would otherwise reach the server as U+FFFD. */
export function decode(bytes: Uint8Array, what: string): string {
  if (isUtf8(bytes) && !bytes.includes(0)) return new TextDecoder().decode(bytes);
  throw new UsageError(`${what} is not UTF-8 text.`);
}

/** The parser's own message would quote the text, which may hold a secret. */
export function parseJson(text: string, what: string, advice = 'Names and text go in double quotes.'): unknown {
  const value = jsonOrNothing(text.trim());
  if (value === undefined) throw new UsageError(`${what} is not JSON. ${advice}`);
  visit(text, {
    onLiteralValue(literal: unknown, offset, length) {
      if (typeof literal === 'number') exactNumber(text.slice(offset, offset + length), what);
    },
  });
  return value;
}

/** A long id that was rounded would name some other record. */
export function exactNumber(text: string, what: string): number {
  const number = Number(text);
  if (Number.isFinite(number) && (Number.isSafeInteger(number) || !/^[+-]?\d+$/.test(text))) return number;
  throw new UsageError(`${what} has a number that is too large to be sent exactly.`);
}
