import { isDeepStrictEqual } from 'node:util';
import type { Change, RegisteredTool, ToolChange } from '../../contracts/events.js';

/** How one server's items differ, by their keys; `undefined` if they do not. */
export function changeBetween<Item>(
  server: string,
  before: ReadonlyMap<string, Item>,
  after: ReadonlyMap<string, Item>,
  copyOf = (item: Item): Item => item,
): Change<Item> | undefined {
  const added: Item[] = [];
  const updated: Item[] = [];
  const removed: Item[] = [];
  after.forEach((item, key) => {
    if (!before.has(key)) added.push(copyOf(item));
    else if (!isDeepStrictEqual(before.get(key), item)) updated.push(copyOf(item));
  });
  for (const [key, item] of before) if (!after.has(key)) removed.push(copyOf(item));
  return added.length + updated.length + removed.length === 0 ? undefined : { server, added, removed, updated };
}

/** One change for each server of `tools`. */
export function changesOf(kind: 'added' | 'removed', tools: readonly RegisteredTool[]): ToolChange[] {
  const byServer = new Map<string, RegisteredTool[]>(tools.map(({ server }) => [server, []]));
  for (const tool of tools) byServer.get(tool.server)!.push(tool);
  return [...byServer].map(([server, own]) => ({ server, added: [], removed: [], updated: [], [kind]: own }));
}
