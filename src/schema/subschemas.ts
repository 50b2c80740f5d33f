import { unescape } from 'node:querystring';
import { isRecord } from '../support/json/json.js';

export type Schema = Readonly<Record<string, unknown>>;

/** The subschemas under keywords that hold one, or a list of them. Boolean schemas are left out. */
export function subschemasAt(schema: Schema, keywords: readonly string[]): Schema[] {
  return keywords.flatMap((keyword) => schema[keyword]).filter(isRecord);
}

/** The subschemas under keywords that map names to them. */
export function namedSubschemasAt(schema: Schema, keywords: readonly string[]): Schema[] {
  return keywords.flatMap((keyword) => Object.values(schema[keyword] ?? {})).filter(isRecord);
}

/** The key that one step of a JSON pointer names. */
export function pointerKey(step: string): string {
  return step.replaceAll('~1', '/').replaceAll('~0', '~');
}

/** The keys of a JSON pointer. */
export function pointerKeys(pointer: string): string[] {
  return pointer.split('/').slice(1).map(pointerKey);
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
