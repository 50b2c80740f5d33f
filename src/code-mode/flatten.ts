import { isContainer } from '../support/json/map-leaves.js';

/** One node of a flattened tree: its parent's index, its key in the parent, and its value without members. */
export type FlatNode = readonly [parent: number, key: string, value: unknown];

/** A tree as a list, in which the root comes first and each parent before its members. */
export function flatten(root: unknown): FlatNode[] {
  const emptied = (value: unknown): unknown => (Array.isArray(value) ? [] : isContainer(value) ? {} : value);
  const values = [root];
  const seen = new Set<unknown>();
  const nodes: FlatNode[] = [[0, '', emptied(root)]];
  for (const [parent, value] of values.entries()) {
    if (!isContainer(value)) continue;
    if (seen.has(value)) throw new TypeError('The value is not a tree.');
    seen.add(value);
    for (const [key, part] of Object.entries(value)) {
      values.push(part);
      nodes.push([parent, key, emptied(part)]);
    }
  }
  return nodes;
}
