import { unescape } from 'node:querystring';
import { isRecord } from '../support/json.js';

export type Schema = Readonly<Record<string, unknown>>;

/** The subschemas under keywords that hold one, or a list of them. Boolean schemas are left out. */
export function subschemasAt(schema: Schema, keywords: readonly string[]): Schema[] {
  return keywords.flatMap((keyword) => schema[keyword]).filter(isRecord);
}

/** The subschemas under keywords that map names to them. */
export function namedSubschemasAt(schema: Schema, keywords: readonly string[]): Schema[] {
  return keywords.flatMap((keyword) => Object.values(schema[keyword] ?? {})).filter(isRecord);
}

/** The keys of a JSON pointer. */
export function pointerKeys(pointer: string): string[] {
  const keys = pointer.split('/').slice(1);
  return keys.map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'));
}

export function memberOf(container: unknown, key: string): unknown {
  if (typeof container !== 'object' || container === null || !Object.hasOwn(container, key)) return undefined;
  return (container as Schema)[key];
}

/** What a `$ref` points to, if it is a plain JSON pointer into the same document. */
export function resolvePointer(root: Schema, reference: string): unknown {
  if (reference === '#' || reference === '#/') return root;
  if (!/^#\/[^#]+$/.test(reference)) return undefined;
  return pointerKeys(reference)
    .map((key) => unescape(key))
    .reduce(memberOf, root);
}
