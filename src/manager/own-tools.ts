import type { Lists } from '../connection/private-lists.js';
import type { RegisteredTool } from '../contracts/events.js';
import { CallerView } from './caller-view.js';
import type { Publisher } from './publisher.js';
import type { ServerEntry } from './server-entry.js';
import type { ServerTable } from './server-table.js';

const isWithheld = ({ connection }: ServerEntry): boolean => connection.catalogue.isWithheld('tools');

/** While all callers are shown one list, the server is not asked. The caller's own counts once that is withheld. */
async function listsOf(entry: ServerEntry): Promise<Lists> {
  const { catalogue } = entry.connection;
  if (isWithheld(entry)) return entry.connection.ownLists('tools');
  return catalogue.lastListsOf(await catalogue.credentials?.current().catch(() => undefined));
}

/** The published tools, and a caller's private ones, for one reader. It starts no server that has yet to be listed. */
export class OwnTools {
  readonly #publisher: Publisher;
  readonly #servers: ServerTable;
  readonly #lastListed = new WeakMap<ServerEntry, Lists>();
  #merged: { readonly from: readonly object[]; readonly tools: readonly RegisteredTool[] } | undefined;

  constructor(publisher: Publisher, servers: ServerTable) {
    this.#publisher = publisher;
    this.#servers = servers;
  }

  /** The present caller's, of one server or all. A server is asked for a private list that is not known. */
  async list(server?: string): Promise<readonly RegisteredTool[]> {
    const isWanted = (name: string): boolean => name === (server ?? name);
    const listing = this.#servers.entries
      .filter(({ name, connection }) => isWanted(name) && connection.catalogue.credentials?.isKnownPerCaller)
      .map(async (entry) => [entry, await listsOf(entry)] as const);
    const listed = await Promise.all(listing);
    for (const [entry, lists] of listed) this.#lastListed.set(entry, lists);
    const own = listed.filter(([entry]) => isWithheld(entry));
    return this.#merge(own).filter((tool) => isWanted(tool.server));
  }

  /** For code that cannot wait. If a `headers` function cannot say at once who calls, this reader's last `list` stands. */
  get known(): readonly RegisteredTool[] {
    return this.#merge(this.#knownLists);
  }

  get knownView(): CallerView {
    return new CallerView(this.#publisher, this.#knownLists);
  }

  get #knownLists(): (readonly [ServerEntry, Lists])[] {
    return this.#servers.entries.filter(isWithheld).map((entry) => {
      const { catalogue } = entry.connection;
      const credentials = catalogue.credentials?.currentIfKnown();
      const last = credentials === undefined ? this.#lastListed.get(entry) : undefined;
      return [entry, last ?? catalogue.lastListsOf(credentials)];
    });
  }

  /** It gives the same objects until a list changes, since readers cache by them. */
  #merge(own: readonly (readonly [ServerEntry, Lists])[]): readonly RegisteredTool[] {
    this.#publisher.releaseHeld();
    const published = this.#publisher.tools.all;
    if (own.length === 0) return published;
    const from = [published, ...own.flatMap(([entry, lists]) => [entry, lists.list('tools').items])];
    if (from.length !== this.#merged?.from.length || this.#merged.from.some((part, index) => part !== from[index])) {
      this.#merged = { from, tools: new CallerView(this.#publisher, own).tools.all };
    }
    return this.#merged.tools;
  }
}
