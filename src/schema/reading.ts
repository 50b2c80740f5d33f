import { unescape } from 'node:querystring';
import { isRecord } from '../support/json/json.js';
import { quoted } from '../support/text/text.js';
import { memberOf, pointerKeys } from './subschemas.js';

// Lenient readers of a server's schema, which may be of any draft, or malformed.

export type Schema = Record<string, unknown>;

const TYPES = new Set(['object', 'array', 'string', 'number', 'integer', 'boolean', 'null']);

export const requiredOf = ({ required }: Schema): string[] =>
  Array.isArray(required) ? required.filter((name) => typeof name === 'string') : [];

/** Empty if the schema names no type, or one that JSON Schema lacks. */
export function typesOf({ type, nullable }: Schema): string[] {
  const names = [type].flat().map((name) => (typeof name === 'string' ? name.toLowerCase() : ''));
  if (!names.every((name) => TYPES.has(name))) return [];
  return [...new Set(nullable === true && names.length > 0 ? [...names, 'null'] : names)];
}

/** Follows JSON pointers, anchors and `$id`s within one schema. Nothing is ever fetched. */
export function resolverFor(root: Schema): (ref: string) => Schema {
  let named: Map<string, unknown> | undefined;
  const byName = (name: string): unknown => (named ??= namedParts(root, new Map())).get(name);
  return (ref) => {
    const [base = '', fragment = ''] = ref.split('#');
    let target = base === '' ? root : byName(base);
    if (fragment !== '' && !fragment.startsWith('/')) target &&= byName(`#${fragment}`);
    target = pointerKeys(unescape(fragment)).reduce(memberOf, target);
    if (typeof target === 'boolean') return target ? {} : { not: {} };
    if (isRecord(target)) return target;
    throw new Error(`its schema refers to ${quoted(ref)}, which is not a part of it`);
  };
}

function namedParts(value: unknown, found: Map<string, unknown>): Map<string, unknown> {
  if (typeof value !== 'object' || value === null) return found;
  const { $id, $anchor } = value as Schema;
  if (typeof $id === 'string') found.set($id.replace(/#$/, ''), value);
  if (typeof $anchor === 'string') found.set(`#${$anchor}`, value);
  for (const part of Object.values(value)) namedParts(part, found);
  return found;
}
