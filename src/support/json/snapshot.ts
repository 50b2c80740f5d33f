import { messageOf, PatchbayError } from '../../contracts/errors.js';
import { parseExactly } from './exact-json.js';
import { isRecord } from './json.js';
import { quoted } from '../text/text.js';

/** Cycles are only checked for past this depth, so that a typical value allocates no `Set`. */
const SHALLOW_DEPTH = 32;

/** A part that JSON would drop or turn into something else. Each object around it adds its key to the path. */
class NotJson {
  readonly path: (string | number)[] = [];

  constructor(readonly what: string) {}
}

/**
 * A deep copy of an object as it will be sent. It refuses what JSON would change, except an undefined member, which is
 * left out, and a value with a `toJSON`. The error reads "`subject` of `owner` are not JSON".
 */
export function snapshot(value: unknown, subject: string, owner: string, server?: string): Record<string, unknown> {
  let problem = 'must be an object of names and values';
  try {
    const copy = typeof (value ?? {}) === 'object' && copyOf(value ?? {}, '', 0);
    if (isRecord(copy)) return copy;
  } catch (error) {
    problem = `are not JSON: ${describe(error)}`;
  }
  throw new PatchbayError('INVALID_ARGUMENTS', `${subject} of ${quoted(String(owner))} ${problem}.`, { server });
}

function describe(error: unknown): string {
  if (!(error instanceof NotJson)) return error instanceof RangeError ? 'they are nested too deeply' : messageOf(error);
  return `${error.path.length > 0 ? quoted(error.path.toReversed().join('.')) : 'the whole'} is ${error.what}`;
}

function copyOf(given: unknown, key: string | number, depth: number, deepAncestors?: Set<object>): unknown {
  const value = typeof given === 'object' && given !== null && !isPlain(given) ? dataOf(given, key) : given;
  if (typeof value === 'string' || typeof value === 'boolean' || typeof value === 'bigint' || value === null)
    return value;
  if (typeof value === 'number' && Number.isFinite(value)) return value + 0;
  if (typeof value === 'number' || value === undefined) throw new NotJson(String(value));
  if (typeof value !== 'object') throw new NotJson(`a ${typeof value}`);

  const ancestors = deepAncestors ?? (depth > SHALLOW_DEPTH ? new Set<object>() : undefined);
  if (ancestors?.has(value)) throw new TypeError('they are circular');
  ancestors?.add(value);
  const isList = Array.isArray(value);
  const copy = (isList ? [] : { ...value }) as Record<string, unknown>;
  let at: string | number = 0;
  try {
    if (isList) for (; at < value.length; at++) copy[at] = copyOf(value[at], at, depth + 1, ancestors);
    else
      for (at in copy) {
        const member = copy[at];
        if (member === undefined) delete copy[at];
        else if (typeof member !== 'string') copy[at] = copyOf(member, at, depth + 1, ancestors);
      }
  } catch (error) {
    if (error instanceof NotJson) error.path.push(at);
    throw error;
  }
  ancestors?.delete(value);
  return copy;
}

function isPlain(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return (prototype === Object.prototype || prototype === Array.prototype) && !('toJSON' in value);
}

/** The value that JSON would write for a class instance. It throws if that would lose data. */
function dataOf(instance: object, key: string | number): unknown {
  const { toJSON, then } = instance as { toJSON?: unknown; then?: unknown };
  if (typeof then === 'function') throw new NotJson('a promise. Await it');
  // A `Buffer` has a `toJSON`, but no server expects its output.
  if (ArrayBuffer.isView(instance)) throw new NotJson('binary data. Encode it as text, such as base64');
  if (kindOf(instance) === 'Date' && Number.isNaN(Number(instance))) throw new NotJson('an invalid Date');
  const data: unknown = typeof toJSON === 'function' ? toJSON.call(instance, String(key)) : instance;
  if (typeof data !== 'object' || data === null || Array.isArray(data)) return data;
  if ((JSON as { isRawJSON?(value: unknown): boolean }).isRawJSON?.(data)) return parseExactly(JSON.stringify(data));
  const kind = kindOf(data);
  if (kind === 'String' || kind === 'Number' || kind === 'Boolean') return data.valueOf();
  if (kind !== 'Object' || Symbol.iterator in data || hasOnlyGetters(data)) {
    throw new NotJson(
      `an instance of ${kind === 'Object' ? data.constructor?.name : kind}, whose contents JSON would lose`,
    );
  }
  return data;
}

/** Unlike `instanceof`, this knows the built-in objects of another realm. */
const kindOf = (value: object): string => Object.prototype.toString.call(value).slice('[object '.length, -1);

/** True for a class that keeps its data in private fields. */
function hasOnlyGetters(instance: object): boolean {
  if (Object.keys(instance).length > 0) return false;
  const members = Object.entries(Object.getOwnPropertyDescriptors(Object.getPrototypeOf(instance) ?? {}));
  return members.some(([name, member]) => 'get' in member && name !== '__proto__');
}
