import type { Lists } from '../connection/server-list.js';
import type { PatchbayError } from '../contracts/errors.js';
import type { Registered, RegisteredPrompt, RegisteredTool } from '../contracts/events.js';
import type { ById, Named, Registry } from '../registry/registry.js';
import { forModels, type Publisher } from './publisher.js';
import type { ServerEntry } from './server-entry.js';

/** The lists that one caller may see: the published ones, with the caller's private lists in their place. */
export class CallerView {
  constructor(
    private readonly publisher: Publisher,
    /** The caller's lists of the servers whose lists are private. */
    readonly own: ReadonlyMap<ServerEntry, Lists>,
  ) {}

  /** Why one of these servers could not give the caller its lists. */
  failureOf(entries: readonly ServerEntry[]): PatchbayError | undefined {
    return entries.map((entry) => this.own.get(entry)?.failure).find(Boolean);
  }

  /** Of one server or all. If no private list differs from the published one, this is the registry's own array. */
  tools(server?: string): readonly RegisteredTool[] {
    return this.#read(this.publisher.tools, (lists) => forModels(lists.list('tools').items), server);
  }

  prompts(): readonly RegisteredPrompt[] {
    return this.#read(this.publisher.prompts, (lists) => lists.list('prompts').items);
  }

  listsOf(entry: ServerEntry): Lists {
    return this.own.get(entry) ?? entry.connection.catalogue;
  }

  /** A server that is still waiting for its names is left out, as it is from the published lists. */
  #read<Item extends Named>(
    registry: Registry<Item>,
    definitionsIn: (lists: Lists) => ById<Item>,
    server?: string,
  ): readonly Registered<Item>[] {
    const replaced = new Map<string, ById<Item>>();
    for (const [{ name, removed, connection }, lists] of this.own) {
      const isNamed = !removed.aborted && this.publisher.order.isNamed(name);
      const definitions = definitionsIn(lists);
      if (isNamed && definitions !== definitionsIn(connection.catalogue)) replaced.set(name, definitions);
    }
    return registry.list(server, replaced);
  }
}
