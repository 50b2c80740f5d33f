import { PatchbayError } from '../contracts/errors.js';
import { LIST_KINDS, METHOD_NOT_FOUND } from '../contracts/protocol.js';
import { rpcErrorOf } from '../protocol/failures.js';
import { Request } from '../protocol/request.js';
import type { Hold } from '../support/budget/hold.js';
import { weigh } from '../support/budget/weigh.js';
import { isRecord } from '../support/json/json.js';
import type { ConnectionAttempt } from './connection-attempt.js';
import { LISTS, type ListName } from './definitions.js';

export interface Listing {
  readonly items: readonly unknown[];
  /** The shortest `ttlMs` of its pages. */
  readonly ttlMs: number | undefined;
  /** From the pages' `cacheScope`: `private` if any is, and `public` if all are. */
  readonly scope: 'public' | 'private' | undefined;
}

const NO_ITEMS: Listing = { items: [], ttlMs: undefined, scope: 'public' };

/** Fetches all pages of a list, and counts their bytes in `hold`. A list that the server does not offer is empty. */
export async function requestList(
  attempt: ConnectionAttempt,
  name: ListName,
  timeout: number,
  hold?: Hold,
): Promise<Listing> {
  const { capabilities } = attempt.serverInfo;
  const { kind } = LISTS[name];
  // A server that declares no list capability has most likely forgotten to declare `tools`.
  const isGuess = kind === 'tools' && !LIST_KINDS.some((other) => capabilities[other]);
  if (!capabilities[kind] && !isGuess) return NO_ITEMS;
  try {
    return await listAll(attempt, name, timeout, hold);
  } catch (error) {
    const isRefused = isGuess && error instanceof PatchbayError && error.code === 'SERVER_ERROR';
    if (isRefused || rpcErrorOf(error)?.code === METHOD_NOT_FOUND) return NO_ITEMS;
    throw error;
  }
}

/** Follows a list's cursors to its end, within the limits. */
async function listAll(
  attempt: ConnectionAttempt,
  name: ListName,
  timeout: number,
  hold: Hold | undefined,
  mayRestart = true,
): Promise<Listing> {
  const { server } = attempt;
  const { method } = LISTS[name];
  const { maxListItems, maxListPages } = server.limits;
  const tooLarge = (what: string, option: string): Error =>
    server.error('TOO_LARGE', `${method} has more than ${what}. Raise limits.${option} to allow it.`);
  const items: unknown[] = [];
  const cursors = new Set<unknown>();
  let ttlMs: number | undefined;
  let scope: Listing['scope'] = 'public';
  let cursor: unknown;
  let bytes = 0;
  for (;;) {
    let page: unknown;
    try {
      const params = cursor === undefined ? undefined : { cursor };
      const send = (): Promise<unknown> => attempt.request(new Request(method, params, undefined, timeout));
      const isStep = name === 'tools' && !attempt.hasListedTools;
      page = await (isStep
        ? attempt.steps.run({ name: method, isFollowUp: true }, send)
        : attempt.rateLimit.run('list', send));
    } catch (error) {
      if (cursor === undefined || !rpcErrorOf(error)) throw error;
      if (cursor === '') break;
      // The cursor is no longer valid, as when the list has changed meanwhile.
      if (mayRestart) return listAll(attempt, name, timeout, hold, false);
      throw error;
    }
    const pageItems: unknown = isRecord(page) ? (page[name] ?? []) : undefined;
    if (!isRecord(page) || !Array.isArray(pageItems)) {
      throw server.error('INVALID_RESULT', `The answer to ${method} has no list of ${name}.`);
    }
    if (items.length + pageItems.length > maxListItems) throw tooLarge(`${maxListItems} items`, 'maxListItems');
    hold?.set('bytes', (bytes += weigh(page)));
    for (const item of pageItems) items.push(item);
    if (typeof page.ttlMs === 'number') ttlMs = Math.min(ttlMs ?? Infinity, Math.max(0, page.ttlMs));
    if (page.cacheScope === 'private') scope = 'private';
    else if (scope === 'public' && page.cacheScope !== 'public') scope = undefined;

    cursor = page.nextCursor;
    // An empty cursor is valid, but some servers use it for the last page. They then reject it or repeat it.
    if (cursor === undefined || cursor === null || (cursor === '' && cursors.has(''))) break;
    if (cursors.has(cursor)) {
      server.logger.warn(`${method} repeated a cursor, so the listing ends there.`);
      break;
    }
    if (cursors.add(cursor).size >= maxListPages) throw tooLarge(`${maxListPages} pages`, 'maxListPages');
  }
  return { items, ttlMs, scope };
}
