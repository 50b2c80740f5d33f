import type { Prompt, Tool } from '@modelcontextprotocol/sdk/types.js';
import type { Lists } from '../connection/private-lists.js';
import type { PatchbayError } from '../contracts/errors.js';
import type { ListKind } from '../contracts/protocol.js';
import type { Registry } from '../registry/registry.js';
import { forModels, type Publisher } from './publisher.js';
import type { ServerEntry } from './server-entry.js';

/** The lists that one caller may see: the published ones, with its own private lists in their place. */
export class CallerView {
  readonly #publisher: Publisher;
  /** The caller's lists of the servers whose lists are private. */
  readonly own: ReadonlyMap<ServerEntry, Lists>;

  constructor(publisher: Publisher, own: Iterable<readonly [ServerEntry, Lists]>) {
    this.#publisher = publisher;
    this.own = new Map(own);
  }

  /** With the present caller's lists of one kind. A server is asked for those that are not known. */
  static async of(publisher: Publisher, entries: readonly ServerEntry[], kind: ListKind): Promise<CallerView> {
    const own = entries
      .filter(({ connection }) => connection.catalogue.privacyOf(kind))
      .map(async (entry) => [entry, await entry.connection.ownLists(kind)] as const);
    return new CallerView(publisher, await Promise.all(own));
  }

  /** Whether some server's lists may be different for another caller. */
  get isPrivate(): boolean {
    return this.own.size > 0;
  }

  /** Why it may lack something that the caller has. */
  get failure(): PatchbayError | undefined {
    return [...this.own.values()].find(({ failure }) => failure)?.failure;
  }

  /** Whether its tools are the published ones. */
  get hasPublishedTools(): boolean {
    return this.#differences('tools').length === 0;
  }

  get tools(): Registry<Tool> {
    return this.#publisher.tools.with(
      this.#differences('tools').map(([name, lists]) => [name, forModels(lists.list('tools').items)]),
    );
  }

  get prompts(): Registry<Prompt> {
    return this.#publisher.prompts.with(
      this.#differences('prompts').map(([name, lists]) => [name, lists.list('prompts').items]),
    );
  }

  listsOf(entry: ServerEntry): Lists {
    return this.own.get(entry) ?? entry.connection.catalogue;
  }

  /** A server that still waits for its turn to be given names is left out, as it is from the published lists. */
  #differences(name: 'tools' | 'prompts'): [server: string, lists: Lists][] {
    return [...this.own].flatMap(([entry, lists]): [string, Lists][] => {
      const isNamed = !entry.removed.aborted && this.#publisher.order.isNamed(entry.name);
      return isNamed && lists.list(name).items !== entry.connection.catalogue.list(name).items
        ? [[entry.name, lists]]
        : [];
    });
  }
}
