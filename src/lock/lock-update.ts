import { isDeepStrictEqual } from 'node:util';
import type { LockChange } from '../contracts/lock.js';
import { ClientManager } from '../manager/client-manager.js';
import { fieldsChanged } from '../support/json/changes.js';
import { LockFile } from '../support/lock-file/lock-file.js';
import { type Listings, withKnownExtras } from './listing.js';
import { type Entries, withNames } from './naming.js';

/** What servers list now, for one lock file. */
export interface LockUpdate {
  /** Its rule gives the names. */
  readonly manager: ClientManager;
  readonly path: string;
  readonly listings: Listings;
  /** Whether only some servers were chosen, so that the entries of the others stay. */
  readonly isPartial: boolean;
  /** Whether clients of every kind have been tried, so that each listing's `forClientsWith` is complete. */
  readonly hasExtras?: boolean;
}

/** Resolves to what has changed in the file. */
export async function writeUpdate(update: LockUpdate, signal?: AbortSignal): Promise<LockChange[]> {
  const { rewriteFile } = await import('../../plugins/stores/rewrite-file.js');
  let changes: LockChange[] = [];
  // The file is read under its lease, since another process may be locking another server.
  const edit = async (exists: boolean): Promise<string> => {
    const earlier = exists ? LockFile.read(update.path) : undefined;
    const entries = merged(update, earlier);
    changes = changesBetween(earlier?.servers ?? new Map(), entries, new Map());
    return LockFile.print(update.path, entries);
  };
  await rewriteFile(update.path, 0o666, edit, signal);
  return changes;
}

/** How the servers differ from the file. What a manager would accept, such as another local path, is no difference. */
export function changesFrom(update: LockUpdate): LockChange[] {
  const earlier = LockFile.read(update.path);
  return changesBetween(earlier.servers, merged(update, earlier), update.listings);
}

function merged({ manager, listings, isPartial, hasExtras }: LockUpdate, earlier: LockFile | undefined): Entries {
  // A server that one user has switched off is still locked for the others.
  const { disabled } = ClientManager.partsOf(manager).servers;
  const kept = [...(earlier?.servers ?? [])].filter(
    ([server]) => !listings.has(server) && (isPartial || disabled.has(server)),
  );
  const listed = [...listings].map(
    ([server, listing]) =>
      [server, hasExtras ? listing.entry : withKnownExtras(listing, earlier?.servers.get(server))] as const,
  );
  const entries = new Map(withNames(manager, new Map([...listed, ...kept]), earlier?.names));
  for (const [server, { values }] of listings) {
    // An entry stays as it is if only the order of a `required` has changed.
    const before = earlier?.servers.get(server);
    if (before && values.areAlike(before, entries.get(server)) && isDeepStrictEqual(values.hide(before), before))
      entries.set(server, before);
  }
  return entries;
}

/** The servers in `tolerated` are compared without their local values. */
function changesBetween(earlier: Entries, later: Entries, tolerated: Listings): LockChange[] {
  return [...new Set([...earlier.keys(), ...later.keys()])].sort().flatMap((server) => {
    const pair = [earlier.get(server), later.get(server)];
    const [before, after] = tolerated.get(server)?.values.comparable(pair) ?? pair;
    return fieldsChanged(before, after).map((change) => ({ server, ...change }));
  });
}
