// What a JSON text will cost once it is parsed, found without parsing it. A text of tiny values, such as `[{},{},…]`,
// takes twenty times its length in heap, and a hundred times as long as a string to parse and to walk.

/** Between what a number in a list takes (8 bytes) and what a key that no other object has takes (over 100). */
export const BYTES_PER_VALUE = 40;
/** After an escaped quote, this many characters are read one by one, since a search for each of many quotes is slower. */
const ESCAPED_STRETCH = 64;
/** A number with more digits than this counts as one more value for every few. */
const PLAIN_DIGITS = 24;
const DIGITS_PER_VALUE = 4;
/** V8 hashes a longer string by its length alone, so that a table of many such keys takes quadratic time. */
export const MAX_HASHED_LENGTH = 16_383;

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const COMMA = 0x2c;
const COLON = 0x3a;
const OPEN_BRACKET = 0x5b;
const OPEN_BRACE = 0x7b;

/** An estimate of the heap bytes that a JSON text holds once it is parsed. Counting stops once that passes `max`. */
export function weightOf(text: string, max = Infinity): number {
  return text.length + BYTES_PER_VALUE * countValues(text, (max - text.length) / BYTES_PER_VALUE);
}

/**
 * The number of values and keys in a JSON text. An empty object or list counts as two, and a very long number or key as
 * many, since its cost grows faster than its length. Counting stops once it passes `max`. The text need not be valid.
 */
export function countValues(text: string, max = Infinity): number {
  let count = 1;
  let digits = 0;
  let stringLength = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) {
      stringLength = closingQuote(text, at + 1) - at - 1;
      at += stringLength + 1;
    } else if (code === COMMA || code === COLON || code === OPEN_BRACKET || code === OPEN_BRACE) {
      count += code === COLON && stringLength > MAX_HASHED_LENGTH ? stringLength : 1;
      digits = 0;
      if (count > max) break;
    } else if (isDigit(code) && ++digits > PLAIN_DIGITS && digits % DIGITS_PER_VALUE === 0 && ++count > max) break;
  }
  return count;
}

export const isDigit = (code: number): boolean => code >= 0x30 && code <= 0x39;

/** Where the string whose content starts at `start` ends, or the text's length if it does not. */
export function closingQuote(text: string, start: number): number {
  for (let at = start; ; ) {
    const quote = text.indexOf('"', at);
    if (quote < 0) return text.length;
    let first = quote;
    while (first > at && text.charCodeAt(first - 1) === BACKSLASH) first--;
    if ((quote - first) % 2 === 0) return quote;
    const end = Math.min(text.length, quote + ESCAPED_STRETCH);
    for (at = quote + 1; at < end; at++) {
      const code = text.charCodeAt(at);
      if (code === QUOTE) return at;
      if (code === BACKSLASH) at++;
    }
  }
}
