import { hiddenField } from './hidden-field.js';
import { type Key, mapLeaves, mayHaveLeaf } from './map-leaves.js';

// A large integer is one that a number cannot hold exactly. It has two exact forms: a `bigint`, and a string of digits,
// which `JSON.stringify` accepts. The object or array that holds such a string is marked, so that the string can be
// turned back. Parsing and printing use `JSON`, with a marked string in place of each large integer: a parser written
// in JavaScript is some ninety times slower on a message that is mostly text.

/** Matches a JSON value that is an integer with at least as many digits as the smallest large one. */
const LONG_INTEGER = /((?:^|[:,[])\s*)(-?[1-9]\d{15}\d*)(?=\s*(?:[,\]}]|$))/g;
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
  const isInString = stringTracker(text);
  let mark = '';
  const marked = text.replace(LONG_INTEGER, (found, before: string, digits: string, at: number) => {
    if (Number.isSafeInteger(Number(digits)) || isInString(at)) return found;
    mark ||= newMark();
    return `${before}"${mark}${digits}"`;
  });
  if (!mark) return JSON.parse(text);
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

/** Tells whether a position in JSON is inside a string. Positions must ascend, so that the text is read only once. */
function stringTracker(text: string): (position: number) => boolean {
  let isInside = false;
  let quote = text.indexOf('"');
  return (position) => {
    for (; quote >= 0 && quote < position; quote = text.indexOf('"', quote + 1)) {
      let backslashes = 0;
      while (text[quote - backslashes - 1] === '\\') backslashes++;
      if (backslashes % 2 === 0) isInside = !isInside;
    }
    return isInside;
  };
}
