import { isDeepStrictEqual } from 'node:util';
import { parseExactly, stringifyExactly } from '../support/exact-json.js';
import { isRecord, mapStrings } from '../support/json.js';

/** A shorter text may turn up inside another by chance. */
const LONG_CHARS = 64;
/** Each looks through the whole text, so their number must not grow with it. */
const MOST_SCANS = 20;
const REPEATED = '[as above]';

/**
 * The JSON of a result's structured content, or `undefined` if its blocks already say all of it. A server should repeat
 * it as text, but many give only a summary. Long strings that the blocks do repeat, such as an image's data, are not
 * given twice.
 */
export function unrepeatedJson(structured: unknown, blocks: readonly unknown[]): string | undefined {
  if ((structured ?? null) === null) return undefined;
  const strings = new Set<string>();
  mapStrings(blocks, (text) => (strings.add(text), text));
  const texts = blocks.flatMap((block) => (isRecord(block) && typeof block.text === 'string' ? block.text : []));
  const whole = texts.join('\n');

  // SDKs wrap a result that is not an object in one, as `{ result }` or `{ content }`.
  const members = isRecord(structured) ? Object.values(structured) : [];
  const values = [structured, ...(members.length === 1 ? members : [])].map(withIntegersAsText);
  const parsed = texts.map((text) => withIntegersAsText(valueOf(text)));
  const said = [...parsed, parsed, ...texts, texts, whole, blocks];
  if (values.some((value) => said.some((other) => isDeepStrictEqual(value, other)))) return undefined;
  const json = stringifyExactly(structured);
  const compact = (text: string): string => text.replace(/\s+/g, '');
  if (blocks.length > 0 && (json === '{}' || (isRecord(structured) && compact(whole).includes(compact(json))))) {
    return undefined;
  }

  let scans = 0;
  const isRepeated = (text: string): boolean =>
    text.length >= LONG_CHARS && (strings.has(text) || (scans++ < MOST_SCANS && whole.includes(text)));
  const rest = mapStrings(structured, (text) => (isRepeated(text) ? REPEATED : text));
  return rest === structured ? json : stringifyExactly(rest);
}

function valueOf(text: string): unknown {
  try {
    return parseExactly(text);
  } catch {
    return text;
  }
}

/** A value with each `bigint` as a string of its digits. Parts that hold none are not copied. */
export function withIntegersAsText<Value>(value: Value): Value {
  if (typeof value === 'bigint') return String(value) as Value;
  if (typeof value !== 'object' || value === null) return value;
  let copy: Value | undefined;
  for (const key in value) {
    const part = withIntegersAsText(value[key]);
    if (part === value[key]) continue;
    copy ??= (Array.isArray(value) ? [...value] : { ...value }) as Value;
    copy[key] = part;
  }
  return copy ?? value;
}
