import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { ClientManager } from '../manager/client-manager.js';
import type { NameTable } from '../registry/names.js';
import { hasPlaceholder } from '../support/lock-file/local-values.js';
import { LockedNames } from '../support/lock-file/lock-file.js';
import { LOCKED_KINDS, type LockedKind, type LockedServer, type Offer, offersOf } from '../support/lock-file/offers.js';
import { isVisibleTo } from '../support/mcp/visibility.js';
import { REDACTED } from '../support/secrets/secrets.js';

export type Entries = ReadonlyMap<string, LockedServer>;
type Names = Readonly<Record<LockedKind, LockedNames>>;

/**
 * Gives exposed names by the manager's rule, in the order of `entries`. An item keeps the name that it had in the
 * earlier lock. Stored names and the speed of the servers play no part, so every machine comes to the same ones.
 */
export function withNames(manager: ClientManager, entries: Entries, earlier: Names | undefined): Entries {
  const [tools, prompts] = LOCKED_KINDS.map((kind) => tableFor(manager, kind, entries, earlier?.[kind]));
  const name = <Part extends Offer>(server: string, offer: Part): Part => ({
    ...offer,
    ...namedItems(server, offer, 'tools', tools!),
    ...namedItems(server, offer, 'prompts', prompts!),
  });
  return new Map(
    [...entries].map(([server, { forClientsWith, ...entry }]) => {
      const extras = Object.entries(forClientsWith ?? {}).map(([key, offer]) => [key, name(server, offer)] as const);
      return [
        server,
        { ...name(server, entry), ...(forClientsWith && { forClientsWith: Object.fromEntries(extras) }) },
      ];
    }),
  );
}

function tableFor(
  manager: ClientManager,
  kind: LockedKind,
  entries: Entries,
  earlier: LockedNames | undefined,
): NameTable {
  const { servers, publisher } = ClientManager.partsOf(manager);
  const kept = new LockedNames();
  for (const [server, entry] of entries) {
    for (const original of offersOf(entry).flatMap((offer) => nameable(offer, kind))) {
      const name = earlier?.nameOf(server, original);
      if (name !== undefined) kept.add(server, original, name);
    }
  }
  const table = publisher[kind].nameTable.blank(kept);
  table.app = servers.entries.find(({ isApp }) => isApp)?.name;
  if (table.app !== undefined) table.assign(table.app, publisher[kind].entriesOf(table.app).keys());
  // What every client is offered comes first, so that its names are those of a manager with no lock.
  for (const [server, entry] of entries) table.assign(server, nameable(entry, kind));
  for (const [server, entry] of entries)
    for (const offer of offersOf(entry)) table.assign(server, nameable(offer, kind));
  return table;
}

/** A name with a local value in it differs between machines, and is given when the lock is used. */
function nameable(offer: Offer, kind: LockedKind): string[] {
  return Object.entries(offer[kind] ?? {})
    .filter(([name]) => !hasPlaceholder(name) && !name.includes(REDACTED))
    .filter(([, { definition }]) => kind === 'prompts' || isVisibleTo('model', definition as Tool))
    .map(([name]) => name);
}

function namedItems(server: string, offer: Offer, kind: LockedKind, table: NameTable): Offer {
  const items = offer[kind];
  if (!items) return {};
  const named = nameable(offer, kind).map((name) => [
    name,
    { ...items[name], exposedName: table.nameOf(server, name) },
  ]);
  return { [kind]: { ...items, ...Object.fromEntries(named) } };
}
