import { isRecord, jsonOrNothing } from '../support/json.js';
import { suggestionFor } from '../support/suggest.js';
import { quoted } from '../support/text.js';
import { UsageError } from './invocation.js';
import { exactNumber, parseJson } from './json-input.js';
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
    const what = `The value of ${quoted(key)}`;
    const value = isJson ? parseJson(text, what) : convert(what, text, schema);
    const earlier = given.has(key) ? holder[name] : undefined;
    if (given.has(key) && !(Array.isArray(earlier) && Array.isArray(value))) {
      throw new UsageError(`${quoted(key)} is given twice, but is not a list.`);
    }
    put(holder, name, Array.isArray(earlier) ? earlier.concat(value) : value);
    given.add(key);
  }
  return args;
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

function convert(what: string, text: string, schema: SchemaView, isItem = false): unknown {
  const { types, choices } = schema;
  if (choices.includes(text)) return text;
  const json = jsonOrNothing(text.trim());
  if (choices.includes(json)) return json;
  const kind = Array.isArray(json) ? 'array' : isRecord(json) && 'object';
  if (kind && (types.has(kind) || types.size === 0)) return parseJson(text, what);
  if (schema.takesAnyText) return text;
  // With no type to go by, only what reads back the same is taken for a number: 7, but not 007 or 1.10.
  if (types.size === 0) return json === undefined || (typeof json === 'number' && String(json) !== text) ? text : json;

  if (types.has('null') && text === 'null') return null;
  if (types.has('boolean') && /^(true|false)$/i.test(text)) return text.toLowerCase() === 'true';
  if ((types.has('number') || types.has('integer')) && DECIMAL.test(text)) return exactNumber(text, what);
  const isBrokenList = /^\[.*\]$/s.test(text) && types.has('array');
  if (isBrokenList || (text.startsWith('{') && types.has('object'))) parseJson(text, what);
  return types.has('array') && !isItem ? [convert(what, text, schema.items, true)] : text;
}
