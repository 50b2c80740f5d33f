import { isDeepStrictEqual } from 'node:util';
import type { DefinitionChange } from '../contracts/confirmation.js';
import type { Change } from '../contracts/events.js';
import { isRecord } from '../support/json.js';

/** How one server's items differ, by their keys; `undefined` if they do not. */
export function changeBetween<Item>(
  server: string,
  before: ReadonlyMap<string, Item>,
  after: ReadonlyMap<string, Item>,
): Change<Item> | undefined {
  const added: Item[] = [];
  const updated: Item[] = [];
  const removed: Item[] = [];
  for (const [key, item] of after) {
    if (!before.has(key)) added.push(item);
    else if (!isDeepStrictEqual(before.get(key), item)) updated.push(item);
  }
  for (const [key, item] of before) if (!after.has(key)) removed.push(item);
  return added.length + updated.length + removed.length === 0 ? undefined : { server, added, removed, updated };
}

/** The fields in which two definitions differ. A list counts as one field. */
export function fieldsChanged(before: unknown, after: unknown, path = ''): DefinitionChange[] {
  if (!isRecord(before) || !isRecord(after)) return isDeepStrictEqual(before, after) ? [] : [{ path, before, after }];
  const [old, current] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  return [...new Set([...old.keys(), ...current.keys()])].flatMap((key) =>
    fieldsChanged(old.get(key), current.get(key), path === '' ? key : `${path}.${key}`),
  );
}
