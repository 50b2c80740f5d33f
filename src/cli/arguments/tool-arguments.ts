import { parseExactly } from '../../support/json/exact-json.js';
import { isRecord, jsonOrNothing } from '../../support/json/json.js';
import { quoted } from '../../support/text/text.js';
import { UsageError } from '../terminal/invocation.js';
import { parsePath, type PathStep } from './argument-path.js';
import { exactNumber, parseJson } from './json-input.js';
import { SchemaView } from './schema-view.js';

type ObjectOrList = Record<string | number, unknown>;

const DECIMAL = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;

/**
 * Arguments from `key=value` pairs, on top of `base`, each converted by the tool's schema. `key:=json` is taken as it
 * is, `a.b[0].c=1` sets a nested value, and a list's key may be repeated. A value that fits none of the schema's types
 * stays text, and validation refuses it later.
 */
export function argumentsFrom(
  pairs: readonly [string, string][],
  inputSchema: unknown,
  base: Record<string, unknown>,
): Record<string, unknown> {
  const builder = new ArgumentBuilder(structuredClone(base), pairs.length);
  const root = new SchemaView(inputSchema);
  for (const [written, text] of pairs) {
    const isJson = written.endsWith(':');
    const key = isJson ? written.slice(0, -1) : written;
    const { steps, schema } = parsePath(key, root);
    const what = `The value of ${quoted(key)}`;
    const value = isJson ? parseJson(text, what) : convertText(what, text, schema);
    if (steps.at(-1) === null) builder.set(key, steps.slice(0, -1), [value]);
    else builder.set(key, steps, value);
  }
  return builder.finish();
}

class ArgumentBuilder {
  /** The paths that have a value, and their parent paths, as JSON. */
  readonly #given = new Set<string>();
  readonly #entered = new Set<string>();
  /** Each list that was reached by index, with the last key that did so and whether that was by `[]`. */
  readonly #lists = new Map<unknown[], { key: string; isUnnumbered: boolean }>();

  constructor(
    private readonly args: ObjectOrList,
    private readonly pairCount: number,
  ) {}

  set(key: string, steps: PathStep[], value: unknown): void {
    const unclear = (advice: string): UsageError => new UsageError(`The path ${quoted(key)} is unclear. ${advice}`);
    const numberThem = `Number the items, as in ${key.replaceAll('[]', '[0]')}.`;
    let container = this.args;
    for (const [depth, step] of steps.entries()) {
      const name = step ?? 0;
      if (Array.isArray(container)) {
        const isUnnumbered = step === null;
        // `[]` stands for the only item.
        if (this.#lists.get(container)?.isUnnumbered === !isUnnumbered || (isUnnumbered && container.length > 1))
          throw unclear(numberThem);
        if (Number(name) >= container.length + this.pairCount) throw gapError(key);
        this.#lists.set(container, { key, isUnnumbered });
      }
      const id = JSON.stringify(steps.slice(0, depth + 1));
      const earlier = Object.hasOwn(container, name) ? container[name] : undefined;
      const next = steps[depth + 1];
      if (next !== undefined) {
        const isList = typeof next !== 'string';
        const fits = isList ? Array.isArray(earlier) : isRecord(earlier);
        if (!fits && (this.#given.has(id) || this.#entered.has(id)))
          throw unclear('Another argument gives its start a different type.');
        container = (fits ? earlier : put(container, name, isList ? [] : {})) as ObjectOrList;
        this.#entered.add(id);
      } else if (!this.#given.has(id) && !this.#entered.has(id)) {
        put(container, name, value);
        this.#given.add(id);
      } else if (Array.isArray(earlier) && Array.isArray(value)) {
        for (const item of value) earlier.push(item);
      } else {
        throw steps.includes(null)
          ? unclear(numberThem)
          : new UsageError(`${quoted(key)} is given twice, but is not a list.`);
      }
    }
  }

  finish(): ObjectOrList {
    for (const [list, { key }] of this.#lists) if (list.includes(undefined)) throw gapError(key);
    return this.args;
  }
}

const gapError = (key: string): UsageError =>
  new UsageError(`The list in ${quoted(key)} has a gap. Its items are numbered from 0.`);

/** Unlike an assignment, this also works for the name `__proto__`. */
function put(container: object, name: string | number, value: unknown): unknown {
  Object.defineProperty(container, name, { value, enumerable: true, writable: true, configurable: true });
  return value;
}

/** Converts text to the schema's type. Surrounding white space, such as a file's last newline, is kept only in strings. */
export function convertText(what: string, given: string, schema: SchemaView, isItem = false): unknown {
  const { types, choices } = schema;
  if (choices.includes(given)) return given;
  const text = given.trim();
  const json = jsonOrNothing(text) === undefined ? undefined : parseExactly(text);
  if (choices.includes(json)) return json;
  const kind = Array.isArray(json) ? 'array' : isRecord(json) && 'object';
  if (kind && (types.has(kind) || types.size === 0)) return parseJson(text, what);
  if (schema.takesAnyText) return given;
  if (choices.includes(text)) return text;
  // If the schema has no type, text becomes a number only if it prints back the same: 7, but not 007 or 1.10.
  if (types.size === 0) return json === undefined || (typeof json === 'number' && String(json) !== text) ? given : json;

  if (types.has('null') && text === 'null') return null;
  if (types.has('boolean') && /^(true|false)$/i.test(text)) return text.toLowerCase() === 'true';
  if ((types.has('number') || types.has('integer')) && DECIMAL.test(text)) return exactNumber(text, what);
  const isBrokenList = /^\[.*\]$/s.test(text) && types.has('array');
  if (isBrokenList || (text.startsWith('{') && types.has('object'))) parseJson(text, what);
  return types.has('array') && !isItem ? [convertText(what, given, schema.items, true)] : given;
}
