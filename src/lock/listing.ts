import { profileOf } from '../connection/catalogue.js';
import type { Connection } from '../connection/connection.js';
import type { ConnectionAttempt } from '../connection/connection-attempt.js';
import { acceptList } from '../connection/definitions.js';
import { requestList } from '../connection/paging.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import { ClientManager } from '../manager/client-manager.js';
import { withBigInts } from '../support/json/exact-json.js';
import { canonicalCopy } from '../support/json/json.js';
import type { LocalValues } from '../support/lock-file/local-values.js';
import {
  itemOf,
  LOCKED_KINDS,
  LOCKED_TEXTS,
  type LockedKind,
  type LockedServer,
  type Offer,
  offerFor,
} from '../support/lock-file/offers.js';

/** What a server offers now, as a lock's entry that has no exposed names yet. */
export interface Listing {
  readonly entry: LockedServer;
  readonly values: LocalValues;
}

export type Listings = ReadonlyMap<string, Listing>;

/** Asks the servers themselves, whatever a cache or the manager's own lock has. It rejects unless all of them answer. */
export async function listServers(manager: ClientManager, names?: readonly string[]): Promise<Listings> {
  const { servers } = ClientManager.partsOf(manager);
  servers.assertOpen();
  for (const name of names ?? []) servers.get(name);
  const entries = servers.entries.filter(({ name, isApp }) => !isApp && (names?.includes(name) ?? true));
  if (entries.length === 0)
    throw new PatchbayError('INVALID_CONFIG', 'There is no server to lock. Register one first.');
  const results = await Promise.allSettled(
    entries.map(async ({ name, connection, prepared }) => {
      await prepared;
      return [name, await connection.use('freely', (attempt) => listOn(connection, attempt))] as const;
    }),
  );
  const failures = results.flatMap((result) => (result.status === 'rejected' ? [result.reason as unknown] : []));
  if (failures.length === 1) throw failures[0];
  if (failures.length > 1) {
    const message = `${failures.length} servers could not be listed.\n${failures.map(messageOf).join('\n')}`;
    throw new PatchbayError('CONNECT_FAILED', message, { cause: new AggregateError(failures) });
  }
  return new Map(results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : [])));
}

async function listOn({ server, catalogue }: Connection, attempt: ConnectionAttempt): Promise<Listing> {
  const list = async (kind: LockedKind): Promise<Offer[LockedKind]> => {
    const { items } = await requestList(attempt, kind, server.settings.timeout);
    const accepted = await acceptList<LockedKind>(server, kind, items, catalogue.list(kind));
    return Object.fromEntries([...accepted.items.values()].map(({ name, ...definition }) => [name, { definition }]));
  };
  const [tools, prompts] = await Promise.all(LOCKED_KINDS.map(list));
  const { capabilities, protocolVersion, description, instructions } = profileOf(attempt);
  const entry = { capabilities: withBigInts(capabilities), protocolVersion, description, instructions, tools, prompts };
  const values = server.localValues;
  // A copy as JSON, so that a client object's `undefined` members are not taken for changes.
  return { entry: values.hide(canonicalCopy(entry) as LockedServer), values };
}

/** What `offer` has beyond what the listing gives to a client with these capabilities, if anything. */
export function extraIn(offer: Offer, { entry, values }: Listing, declared: readonly string[]): Offer | undefined {
  const known = offerFor(entry, declared);
  const texts = LOCKED_TEXTS.filter((field) => offer[field] && !values.areAlike(offer[field], known[field]));
  const lists = LOCKED_KINDS.map(
    (kind) =>
      [
        kind,
        Object.entries(offer[kind] ?? {}).filter(([name, item]) => !values.areAlike(item, itemOf(known, kind, name))),
      ] as const,
  ).filter(([, items]) => items.length > 0);
  const members = [
    ...texts.map((field) => [field, offer[field]]),
    ...lists.map(([kind, items]) => [kind, Object.fromEntries(items)]),
  ];
  return members.length > 0 ? (Object.fromEntries(members) as Offer) : undefined;
}

/** One manager sees only what it is offered, so what the earlier entry has for other kinds of client stays there. */
export function withKnownExtras({ entry, values }: Listing, earlier: LockedServer | undefined): LockedServer {
  if (!earlier?.forClientsWith) return entry;
  const extras = Object.values(earlier.forClientsWith);
  const lists = LOCKED_KINDS.map((kind) => {
    const items = Object.entries(entry[kind] ?? {}).map(([name, item]) => {
      const isExtra = extras.some((offer) => values.areAlike(itemOf(offer, kind, name)?.definition, item.definition));
      return [name, isExtra ? itemOf(earlier, kind, name) : item] as const;
    });
    return [kind, Object.fromEntries(items.filter(([, item]) => item))];
  });
  return { ...entry, ...Object.fromEntries(lists), forClientsWith: earlier.forClientsWith } as LockedServer;
}
