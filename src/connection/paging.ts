import { isRecord } from '../support/json.js';
import type { Launch } from './launch.js';
import type { ServerContext } from './server-context.js';

export interface Listing {
  readonly items: readonly unknown[];
  /** For how long the server says that the list is fresh; 0 if it does not say. */
  readonly ttlMs: number;
  /** Whether the server says that every user gets the same list. */
  readonly isPublic: boolean;
}

/** Follows a list's cursors to its end, within the limits. `field` is the result's member that holds the items. */
export async function listAll(
  server: ServerContext,
  launch: Launch,
  method: string,
  field: string,
  timeout: number,
): Promise<Listing> {
  const { maxListItems, maxListPages } = server.environment.limits;
  const tooLarge = (what: string, option: string): Error =>
    server.error('TOO_LARGE', `${method} has more than ${what}. Raise limits.${option} to allow it.`);
  const items: unknown[] = [];
  const cursors = new Set<unknown>();
  let ttlMs = Infinity;
  let isPublic = true;
  let cursor: unknown;
  for (;;) {
    const page = await launch.request({ method, params: cursor === undefined ? undefined : { cursor } }, { timeout });
    const pageItems: unknown = isRecord(page) ? (page[field] ?? []) : undefined;
    if (!isRecord(page) || !Array.isArray(pageItems)) {
      throw server.error('INVALID_RESULT', `The answer to ${method} has no list of ${field}.`);
    }
    if (items.length + pageItems.length > maxListItems) throw tooLarge(`${maxListItems} items`, 'maxListItems');
    for (const item of pageItems) items.push(item);
    ttlMs = Math.min(ttlMs, typeof page.ttlMs === 'number' ? Math.max(0, page.ttlMs) : 0);
    isPublic &&= page.cacheScope === 'public';

    cursor = page.nextCursor;
    // An empty cursor is valid, but on an empty page, or a second time, it is a server's way of saying "no more".
    if (cursor === undefined || cursor === null || (cursor === '' && (cursors.has('') || pageItems.length === 0)))
      break;
    if (cursors.has(cursor)) {
      server.logger.warn(`${method} repeated a cursor, so the listing ends there.`);
      break;
    }
    if (cursors.add(cursor).size >= maxListPages) throw tooLarge(`${maxListPages} pages`, 'maxListPages');
  }
  return { items, ttlMs, isPublic };
}
