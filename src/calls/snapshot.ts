import { messageOf, PatchbayError } from '../contracts/errors.js';
import type { Params } from '../protocol/request.js';
import { parseExactly, stringifyExactly } from '../support/exact-json.js';
import { isRecord } from '../support/json.js';

/** Anything deeper, and so any cycle, is left to JSON itself. */
const PLAIN_DEPTH = 16;

/** An object as it will go on the wire, out of reach of whoever gave it. `subject` begins the error's message. */
export function snapshot(value: unknown, subject: () => string, server?: string): Params {
  let problem = 'must be an object of names and values';
  try {
    const copy = copyOfPlainJson(value ?? {}, PLAIN_DEPTH) ?? throughJson(value);
    if (isRecord(copy)) return copy;
  } catch (error) {
    problem = `are not JSON: ${messageOf(error)}`;
  }
  throw new PatchbayError('INVALID_ARGUMENTS', `${subject()} ${problem}.`, { server });
}

/** A copy of a snapshot, for a hook. */
export function copyOfSnapshot(params: Params): Params {
  return (copyOfPlainJson(params, PLAIN_DEPTH) ?? throughJson(params)) as Params;
}

/** A tenth of the cost of printing and parsing. It gives `undefined` for a value that JSON would change or refuse. */
function copyOfPlainJson(value: unknown, depth: number): unknown {
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return value;
  if (typeof value === 'number') return Number.isFinite(value) ? value + 0 : undefined;
  if (typeof value !== 'object' || depth === 0) return undefined;
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype === Array.prototype) {
    const copy: unknown[] = [];
    for (const item of value as unknown[]) {
      const part = copyOfPlainJson(item, depth - 1);
      if (part === undefined) return undefined;
      copy.push(part);
    }
    return copy;
  }
  if (prototype !== Object.prototype) return undefined;
  const copy: Params = { ...value };
  for (const key in copy) {
    const original = copy[key];
    const part = copyOfPlainJson(original, depth - 1);
    if (part === undefined) return undefined;
    if (!Object.is(part, original)) copy[key] = part;
  }
  return copy;
}

/** A large number is told from a `bigint` only here: in JSON they look alike. */
function throughJson(value: unknown): unknown {
  let json: string | undefined;
  try {
    json = JSON.stringify(value);
  } catch {
    return parseExactly(stringifyExactly(value));
  }
  return json && JSON.parse(json);
}
