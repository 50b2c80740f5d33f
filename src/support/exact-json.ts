// The engine does all parsing and printing, with a marked string in place of each large integer. A parser written in
// JavaScript holds the event loop some ninety times as long for a message that is mostly text.

/** Where a value may start, an integer with as many digits as the smallest unsafe one, and the value's end. */
const LONG_INTEGER = /((?:^|[:,[])\s*)(-?[1-9]\d{15,})(?=\s*(?:[,\]}]|$))/g;
/** Rules most texts out. V8 searches for the spelled-out digits eight times as fast as for `\d{16}`. */
const MANY_DIGITS = new RegExp('\\d'.repeat(16));
/** A longer message is not searched until its exact integers are asked for. */
const MOST_SEARCHED_LENGTH = 16 * 1024;

/** The text of each parsed message in which an integer may have been rounded. */
const sources = new WeakMap<object, string>();

/** `JSON.parse`, except that an integer which a number cannot hold exactly becomes a `bigint`. */
export function parseExactly(text: string): unknown {
  return withExactIntegers(JSON.parse(text), text);
}

/** `JSON.parse` for a message or a batch. `exactly` can then give each message with the integers that were sent. */
export function parseMessage(text: string): unknown {
  const value: unknown = JSON.parse(text);
  if (Array.isArray(value)) {
    const exact = withExactIntegers(value, text);
    if (exact === value) return value;
    for (const [index, part] of value.entries()) {
      if (isObject(part)) sources.set(part, stringifyExactly(exact[index]));
    }
  } else if (isObject(value) && (text.length > MOST_SEARCHED_LENGTH || MANY_DIGITS.test(text))) {
    sources.set(value, text);
  }
  return value;
}

/** A message from `parseMessage`, with a `bigint` for each unsafe integer. Any other is given back as it is. */
export function exactly<Message extends object>(message: Message): Message {
  const text = sources.get(message);
  return text === undefined ? message : withExactIntegers(message, text);
}

/** `JSON.stringify`, except that a `bigint` is written as its digits. */
export function stringifyExactly(value: unknown, indent?: number): string {
  try {
    return JSON.stringify(value, null, indent);
  } catch {
    const mark = crypto.randomUUID();
    // This throws again if the fault was another one, such as a cycle.
    const json = JSON.stringify(value, (_, part: unknown) => (typeof part === 'bigint' ? mark + part : part), indent);
    return json.replace(new RegExp(`"${mark}(-?\\d+)"`, 'g'), '$1');
  }
}

const isObject = (value: unknown): value is object => typeof value === 'object' && value !== null;

/** `text` is valid JSON, and `value` is what `JSON.parse` makes of it. */
function withExactIntegers<Value>(value: Value, text: string): Value {
  if (!MANY_DIGITS.test(text)) return value;
  const isInString = stringTracker(text);
  let mark = '';
  const marked = text.replace(LONG_INTEGER, (found, before: string, digits: string, at: number) => {
    if (Number.isSafeInteger(Number(digits)) || isInString(at)) return found;
    mark ||= crypto.randomUUID();
    return `${before}"${mark}${digits}"`;
  });
  return mark ? (withBigIntegers(JSON.parse(marked), mark) as Value) : value;
}

/** Replaces each marked string. A reviver would recurse, and so fail on deep nesting that `JSON.parse` itself takes. */
function withBigIntegers(value: unknown, mark: string): unknown {
  const root = { value };
  const unvisited: object[] = [root];
  while (unvisited.length > 0) {
    const parent = unvisited.pop() as Record<string, unknown>;
    for (const key of Object.keys(parent)) {
      const part = parent[key];
      if (isObject(part)) unvisited.push(part);
      else if (typeof part === 'string' && part.startsWith(mark)) parent[key] = BigInt(part.slice(mark.length));
    }
  }
  return root.value;
}

/** Tells whether a position in JSON is inside a string. Positions must be asked in order, so that it reads only once. */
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
