import { isDeepStrictEqual } from 'node:util';
import type { DefinitionChange } from '../../contracts/definition-change.js';
import { isRecord } from './json.js';

/** The fields in which two JSON values differ. A list counts as one field. */
export function fieldsChanged(before: unknown, after: unknown, path = ''): DefinitionChange[] {
  if (!isRecord(before) || !isRecord(after)) return isDeepStrictEqual(before, after) ? [] : [{ path, before, after }];
  const [old, current] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  return [...new Set([...old.keys(), ...current.keys()])].flatMap((key) =>
    fieldsChanged(old.get(key), current.get(key), path === '' ? key : `${path}.${key}`),
  );
}
