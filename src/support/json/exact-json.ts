import { closingQuote, isDigit } from './count-values.js';
import { hiddenField } from './hidden-field.js';
import { type Key, mapLeaves, mayHaveLeaf } from './map-leaves.js';

// A large integer is one that a number cannot hold exactly. It has two exact forms: a `bigint`, and a string of digits,
// which `JSON.stringify` accepts. The object or array that holds such a string is marked, so that the string can be
// turned back. Parsing and printing use `JSON`, with a marked string in place of each large integer: a parser written
// in JavaScript is some ninety times slower on a message that is mostly text.

/** A fast test that excludes most texts. V8 runs the repeated `\d` eight times as fast as `\d{16}`. */
const MANY_DIGITS = new RegExp('\\d'.repeat(16));
const MIN_DIGITS = 16;
/** Making and printing a `bigint` take more than linear time, so a server's longer integer stays a string. */
const MAX_DIGITS = 10_000;

/** The keys under which an object or an array holds an integer's digits. */
const integerKeys = hiddenField<readonly Key[] | Set<Key>>();

/** Whether a value is a string of the digits of an integer that a number cannot hold. */
export function isIntegerDigits(value: unknown): value is string {
  if (typeof value !== 'string' || value.length < MIN_DIGITS || value.length > MAX_DIGITS) return false;
  // Every long string of every call comes here, and a loop rules it out sooner than a regular expression.
  for (let at = 1; at < MIN_DIGITS; at++) if (value[at]! < '0' || value[at]! > '9') return false;
  return /^-?[1-9]\d*$/.test(value) && !Number.isSafeInteger(Number(value));
}

/** `JSON.parse`, except that an integer which a number cannot hold exactly becomes a `bigint`. */
export function parseExactly(text: string): unknown {
  return parse(text, (digits) => (isIntegerDigits(digits) ? BigInt(digits) : digits));
}

/** Like `parseExactly`, but gives the text itself if it is not JSON. */
export function parsedOrText(text: string): unknown {
  try {
    return parseExactly(text);
  } catch {
    return text;
  }
}

/**
 * `JSON.parse`, except that a large integer becomes a string of its digits. The host turns it into a `bigint` for
 * callers that ask for one.
 */
export function parseMessage(text: string): unknown {
  return parse(text, String, rememberIntegers);
}

/** Turns each large integer that `parseMessage` or `withDigits` made a string into a `bigint`. */
export function withBigInts<T>(value: T): T {
  if (!mayHaveLeaf(value, mayBeInteger)) return value;
  return mapLeaves(value, (leaf, holder, key) =>
    wasInteger(holder, key) && isIntegerDigits(leaf) ? BigInt(leaf) : leaf,
  );
}

/** Turns each `bigint` into a string of its digits, so that `JSON.stringify` accepts the value. */
export function withDigits<T>(value: T): T {
  if (!mayHaveLeaf(value, isBigInt)) return value;
  return mapLeaves(value, (leaf) => (isBigInt(leaf) ? String(leaf) : leaf), rememberIntegers);
}

/** Gives large integers the form that a caller's `bigIntegers` option asks for. */
export function inWantedForm<T>(value: T, wantsBigIntegers: boolean | undefined): T {
  return wantsBigIntegers ? withBigInts(value) : withDigits(value);
}

/** Parses JSON text, with large integers in that form. */
export function parseInWantedForm(text: string, wantsBigIntegers: boolean | undefined): unknown {
  return wantsBigIntegers ? parseExactly(text) : parseMessage(text);
}

/** Turns each `bigint` into the nearest number, as `JSON.parse` would have read it. */
export function withNearestNumbers<T>(value: T, onCopy?: (copy: object, source: object) => void): T {
  if (!mayHaveLeaf(value, isBigInt)) return value;
  return mapLeaves(value, (leaf) => (isBigInt(leaf) ? Number(leaf) : leaf), onCopy);
}

/** `JSON.stringify`, except that a `bigint` is written as its digits. */
export function stringifyExactly(
  value: unknown,
  indent?: number,
  replacer?: (key: string, part: unknown) => unknown,
): string {
  try {
    // Many programs give `BigInt` a `toJSON`, which would write a string or a rounded number.
    if (!('toJSON' in BigInt.prototype)) return JSON.stringify(value, replacer, indent);
  } catch {
    // Fall through. The second attempt throws again if the cause was something else, such as a cycle.
  }
  const mark = newMark();
  function marked(this: Record<string, unknown>, key: string, part: unknown): unknown {
    const original = isBigInt(this[key]) ? this[key] : part;
    if (isBigInt(original)) return mark + original;
    return replacer ? replacer(key, part) : part;
  }
  return JSON.stringify(value, marked, indent)?.replace(new RegExp(`"${mark}(-?\\d+)"`, 'g'), '$1');
}

const isBigInt = (value: unknown): value is bigint => typeof value === 'bigint';

const mayBeInteger = (leaf: unknown, holder: object | undefined): boolean =>
  typeof leaf === 'string' &&
  leaf.length >= MIN_DIGITS &&
  holder !== undefined &&
  integerKeys.get(holder) !== undefined;

/** Sixty random bits, so that the input cannot contain the mark. */
const newMark = (): string => crypto.randomUUID().replaceAll('-', '').slice(-15);

function rememberIntegers(holder: object, _source: object, keys: readonly Key[] | undefined): void {
  // Most holders have one key, and a set for each would take more memory than the message.
  if (keys) integerKeys.set(holder, keys.length > 8 ? new Set(keys) : [...keys]);
}

function wasInteger(holder: object, key: Key): boolean {
  const keys = integerKeys.get(holder);
  return keys instanceof Set ? keys.has(key) : (keys?.includes(key) ?? false);
}

function parse(text: string, integerOf: (digits: string) => unknown, onCopy?: typeof rememberIntegers): unknown {
  if (!MANY_DIGITS.test(text)) return JSON.parse(text);
  const integers = findLargeIntegers(text);
  if (integers.length === 0) return JSON.parse(text);
  const mark = newMark();
  let marked = '';
  let copied = 0;
  for (const [start, end] of integers) {
    marked += `${text.slice(copied, start)}"${mark}${text.slice(start, end)}"`;
    copied = end;
  }
  marked += text.slice(copied);
  let value: unknown;
  try {
    value = JSON.parse(marked);
  } catch (error) {
    // This throws the error that quotes the real text.
    JSON.parse(text);
    throw error;
  }
  const unmarked = (leaf: unknown): unknown =>
    typeof leaf === 'string' && leaf.startsWith(mark) ? integerOf(leaf.slice(mark.length)) : leaf;
  return mapLeaves(value, unmarked, onCopy);
}

/** Where each large integer starts and ends. Strings are skipped, so that digits in them cost nothing. */
function findLargeIntegers(text: string): [start: number, end: number][] {
  const found: [number, number][] = [];
  let startsValue = true;
  for (let at = 0; at < text.length; at++) {
    const character = text[at]!;
    if (character === '"') at = closingQuote(text, at + 1);
    else if (startsValue && (character === '-' || isDigit(text.charCodeAt(at)))) {
      const start = at;
      while (isDigit(text.charCodeAt(at + 1))) at++;
      if (at + 1 - start >= MIN_DIGITS && isLargeInteger(text, start, at + 1)) found.push([start, at + 1]);
    }
    if (character > ' ') startsValue = character === ':' || character === ',' || character === '[';
  }
  return found;
}

/** What follows a value. After a fraction's or an exponent's start, or in the place of a key, digits are left alone. */
const END_OF_VALUE = /\s*(?:[,\]}]|$)/y;

function isLargeInteger(text: string, start: number, end: number): boolean {
  END_OF_VALUE.lastIndex = end;
  const digits = text.slice(start, end);
  return END_OF_VALUE.test(text) && /^-?[1-9]/.test(digits) && !Number.isSafeInteger(Number(digits));
}
