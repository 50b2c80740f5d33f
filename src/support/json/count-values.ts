import { Shapes } from './shapes.js';

// What a JSON text will cost once it is parsed, found without parsing it. A text of tiny values, such as `[{},{},…]`,
// takes twenty times its length in heap, and a hundred times as long as a string to parse and to walk.

/** After an escaped quote, this many characters are read one by one, since a search for each of many quotes is slower. */
const ESCAPED_STRETCH = 64;
/** An integer of this many digits may become a `bigint`. It counts as several values, and as one more for every two digits. */
const LONG_INTEGER_DIGITS = 16;
const LONG_INTEGER_VALUES = 5;

/** Past this many characters of one value, such as white space or a fraction, a search finds its end sooner than a loop. */
const PLAIN_STRETCH = 256;
const PUNCTUATION = /[",:[{}]/g;
const PUNCTUATION_OR_DIGIT = /[",:[{}\d]/g;

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const COMMA = 0x2c;
const COLON = 0x3a;
const OPEN_BRACKET = 0x5b;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;
const POINT = 0x2e;

/**
 * The number of values and keys in a JSON text, as a measure of the time to parse, walk and print it. An empty object or
 * list counts as two. A long integer, and a key that is slow for V8, count as more. Counting stops once it
 * passes `max`. The text need not be valid.
 */
export function countValues(text: string, max = Infinity): number {
  const shapes = new Shapes();
  let values = 1;
  let digits = 0;
  let stringStart = 0;
  let stringEnd = 0;
  let lastValueAt = 0;
  for (let at = 0; at < text.length && values <= max; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) {
      stringStart = at + 1;
      at = stringEnd = closingQuote(text, stringStart);
    } else if (code === COMMA || code === COLON || code === OPEN_BRACKET || code === OPEN_BRACE) {
      values++;
      digits = 0;
      if (code === OPEN_BRACE) shapes.open();
      else if (code === COLON) values += shapes.costOfKey(text, stringStart, stringEnd);
      stringStart = stringEnd;
      lastValueAt = at;
    } else if (
      at - lastValueAt > PLAIN_STRETCH &&
      code !== CLOSE_BRACE &&
      code !== POINT &&
      (digits < 0 || !isDigit(code))
    ) {
      at = searchFrom(text, at, digits < 0 ? PUNCTUATION : PUNCTUATION_OR_DIGIT) - 1;
    } else if (code === CLOSE_BRACE) shapes.close();
    // A fraction is read in linear time.
    else if (code === POINT) digits = -text.length;
    else if (isDigit(code) && ++digits >= LONG_INTEGER_DIGITS)
      values += digits === LONG_INTEGER_DIGITS ? LONG_INTEGER_VALUES : digits % 2;
  }
  return values;
}

function searchFrom(text: string, start: number, pattern: RegExp): number {
  pattern.lastIndex = start + 1;
  return pattern.test(text) ? pattern.lastIndex - 1 : text.length;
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
