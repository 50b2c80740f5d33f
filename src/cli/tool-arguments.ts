import { isRecord } from '../support/json.js';
import { suggestionFor } from '../support/suggest.js';
import { quoted } from '../support/text.js';
import { UsageError } from './invocation.js';
import { SchemaView } from './schema-view.js';

const DECIMAL = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;

/**
 * Arguments from `key=value` pairs, on top of `base`, each converted by the tool's schema. `key:=json` is taken as it
 * is, `a.b=1` reaches into an object, and a list's key may be repeated. What fits no type stays text, for the
 * validator to refuse.
 */
export function argumentsFrom(
  pairs: readonly [string, string][],
  inputSchema: unknown,
  base: Record<string, unknown>,
  warn: (message: string) => void,
): Record<string, unknown> {
  const args = structuredClone(base);
  const given = new Set<string>();
  const root = new SchemaView(inputSchema);
  for (const [written, text] of pairs) {
    const isJson = written.endsWith(':');
    const key = isJson ? written.slice(0, -1) : written;
    const { holder, name, schema } = placeOf(key, args, root, warn);
    const value = isJson ? parseJson(text, `The value of ${quoted(key)}`) : convert(key, text, schema);
    const earlier = given.has(key) ? holder[name] : undefined;
    if (given.has(key) && !(Array.isArray(earlier) && Array.isArray(value))) {
      throw new UsageError(`${quoted(key)} is given twice, but is not a list.`);
    }
    put(holder, name, Array.isArray(earlier) ? earlier.concat(value) : value);
    given.add(key);
  }
  return args;
}

/** The parser's own message would quote the text, which may hold a secret. */
export function parseJson(text: string, what: string): unknown {
  const value = jsonOrNothing(text.trim());
  if (value === undefined) throw new UsageError(`${what} is not JSON. Names and text go in double quotes.`);
  return value;
}

function jsonOrNothing(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Also for the name `__proto__`. */
function put<Value>(holder: object, name: string, value: Value): Value {
  Object.defineProperty(holder, name, { value, enumerable: true, writable: true, configurable: true });
  return value;
}

function placeOf(
  key: string,
  holder: Record<string, unknown>,
  parent: SchemaView,
  warn: (message: string) => void,
): { holder: Record<string, unknown>; name: string; schema: SchemaView } {
  const { names } = parent;
  const [head = '', ...rest] = key.split('.');
  if (rest.length > 0 && !names.includes(key) && names.includes(head)) {
    const inner = Object.hasOwn(holder, head) && isRecord(holder[head]) ? holder[head] : put(holder, head, {});
    return placeOf(rest.join('.'), inner, parent.property(head), warn);
  }
  if (names.length > 0 && !names.includes(key) && !parent.takesOtherNames) {
    warn(`The tool has no parameter ${quoted(key)}.${suggestionFor(key, names)}`);
  }
  return { holder, name: key, schema: parent.property(key) };
}

function convert(key: string, text: string, schema: SchemaView, isItem = false): unknown {
  const { types, choices } = schema;
  if (choices.includes(text)) return text;
  const json = jsonOrNothing(text);
  if (choices.includes(json)) return json;
  if (types.has('array') && Array.isArray(json)) return json;
  if (types.has('object') && isRecord(json)) return json;
  if (schema.takesAnyText) return text;
  // With no type to go by, only what reads back the same is taken for a number: 7, but not 007 or 1.10.
  if (types.size === 0) return json === undefined || (typeof json === 'number' && String(json) !== text) ? text : json;

  if (types.has('null') && text === 'null') return null;
  if (types.has('boolean') && /^(true|false)$/i.test(text)) return text.toLowerCase() === 'true';
  if ((types.has('number') || types.has('integer')) && DECIMAL.test(text)) return exactNumber(key, text);
  const isBrokenList = /^\[.*\]$/s.test(text) && types.has('array');
  if (isBrokenList || (text.startsWith('{') && types.has('object'))) parseJson(text, `The value of ${quoted(key)}`);
  return types.has('array') && !isItem ? [convert(key, text, schema.items, true)] : text;
}

function exactNumber(key: string, text: string): number {
  const number = Number(text);
  if (Number.isFinite(number) && (Number.isSafeInteger(number) || !/^[+-]?\d+$/.test(text))) return number;
  throw new UsageError(`The value of ${quoted(key)} is too large a number to be sent exactly.`);
}
