import type { Change, Registered } from '../contracts/events.js';
import { copier } from '../support/json/json.js';
import { changeBetween } from '../support/mcp/changes.js';
import type { NameTable } from './names.js';

export type Named = { name: string };
export type ById<Item> = ReadonlyMap<string, Item>;

/** One server's part of a registry. Both maps are keyed by original name. */
interface ServerSection<Item> {
  readonly definitions: ById<Item>;
  readonly entries: ById<Registered<Item>>;
}

interface Remappings {
  readonly byOriginal: ReadonlyMap<string, readonly string[]>;
  readonly byExposed: ReadonlyMap<string, string>;
}

interface RegistryUpdate<Item> {
  readonly change: Change<Registered<Item>> | undefined;
  /** The new entries that were remapped, because another server holds their original names. */
  readonly displaced: readonly Registered<Item>[];
}

const EMPTY_SECTION: ServerSection<never> = {
  definitions: new Map<string, never>(),
  entries: new Map<string, never>(),
};

/** The merged tools, or prompts, of all servers, and the table that routes their exposed names. */
export class Registry<Item extends Named> {
  /** Users get copies, so that changing one cannot affect validation or another tenant. */
  readonly copyOf: ReturnType<typeof copier>;
  readonly nameTable: NameTable;
  readonly #sections = new Map<string, ServerSection<Item>>();
  readonly #unpublished = new WeakMap<Item, Registered<Item>>();
  #all: readonly Registered<Item>[] | undefined;
  #remappings: Remappings | undefined;

  constructor(names: NameTable, keepsBigIntegers = false) {
    this.copyOf = copier(keepsBigIntegers);
    this.nameTable = names;
  }

  /** Copies of all entries. It is the same array until something changes. */
  get all(): readonly Registered<Item>[] {
    return (this.#all ??= Object.freeze(this.#entries.map(this.copyOf)));
  }

  isAll(list: readonly Registered<Item>[]): boolean {
    return list === this.#all;
  }

  /** One server's entries, by original name. It is the same map until the server's list changes. */
  entriesOf(server: string): ById<Registered<Item>> {
    return (this.#sections.get(server) ?? EMPTY_SECTION).entries;
  }

  get #entries(): Registered<Item>[] {
    const all: Registered<Item>[] = [];
    for (const { entries } of this.#sections.values()) entries.forEach((entry) => all.push(entry));
    return all;
  }

  get remappings(): Remappings {
    if (this.#remappings) return this.#remappings;
    const byOriginal = new Map<string, string[]>();
    const byExposed = new Map<string, string>();
    for (const { name, originalName } of this.#entries.filter((entry) => entry.name !== entry.originalName)) {
      byOriginal.set(originalName, [...(byOriginal.get(originalName) ?? []), name]);
      byExposed.set(name, originalName);
    }
    return (this.#remappings = { byOriginal, byExposed });
  }

  route(exposedName: string): Registered<Item> | undefined {
    const owner = this.nameTable.ownerOf(exposedName);
    return owner && this.#sections.get(owner.server)?.entries.get(owner.originalName);
  }

  /** The entry for a definition. If it is not published, it is named `name`, or else as it would be named now. */
  entryFor(server: string, definition: Item, name?: string): Registered<Item> {
    const published = this.#publishedEntry(server, definition);
    if (published) return published;
    name ??= this.nameTable.nameOf(server, definition.name);
    const known = this.#unpublished.get(definition);
    if (known?.name === name && known.server === server) return known;
    const entry = entryOf(server, definition, name);
    this.#unpublished.set(definition, entry);
    return entry;
  }

  /** Copies of one server's entries, or of all. `replaced` overrides some servers' definitions, which are named now. */
  list(server: string | undefined, replaced: ById<ById<Item>>): readonly Registered<Item>[] {
    if (server === undefined && replaced.size === 0) return this.all;
    return (server === undefined ? [...this.#sections.keys()] : [server]).flatMap((name) => {
      const definitions = replaced.get(name) ?? (this.#sections.get(name) ?? EMPTY_SECTION).definitions;
      if (replaced.has(name)) this.nameTable.assign(name, definitions.keys());
      return [...definitions.values()].map((definition) => this.copyOf(this.entryFor(name, definition)));
    });
  }

  /** Reserves a server's position in listings. */
  reserve(server: string): void {
    if (!this.#sections.has(server)) this.#sections.set(server, EMPTY_SECTION);
  }

  update(server: string, definitions: ById<Item>): RegistryUpdate<Item> {
    const before = this.#sections.get(server) ?? EMPTY_SECTION;
    if (before.definitions === definitions) return { change: undefined, displaced: [] };
    const contested = this.nameTable.assign(server, definitions.keys());
    const entries = new Map<string, Registered<Item>>();
    definitions.forEach((definition, original) => {
      const published = this.#publishedEntry(server, definition);
      entries.set(original, published ?? entryOf(server, definition, this.nameTable.nameOf(server, original)));
    });
    this.#sections.set(server, { definitions, entries });

    const change = changeBetween(server, before.entries, entries);
    if (change) this.#all = this.#remappings = undefined;
    return { change, displaced: contested.flatMap((original) => entries.get(original) ?? []) };
  }

  /** Removes a server, and frees its names. */
  remove(server: string): Change<Registered<Item>> | undefined {
    const { change } = this.update(server, EMPTY_SECTION.definitions);
    this.#sections.delete(server);
    this.nameTable.release(server);
    return change;
  }

  #publishedEntry(server: string, definition: Item): Registered<Item> | undefined {
    const { definitions, entries } = this.#sections.get(server) ?? EMPTY_SECTION;
    return definitions.get(definition.name) === definition ? entries.get(definition.name) : undefined;
  }
}

function entryOf<Item extends Named>(server: string, definition: Item, name: string): Registered<Item> {
  // A spread that is followed by new fields is several times slower on Node 20.
  const entry = Object.assign({}, definition, { name, server, originalName: definition.name });
  // Search trusts this member to be the host's.
  if ('exampleQueries' in entry) delete entry.exampleQueries;
  return entry;
}

export function byName<Item extends Named>(items: readonly Item[]): Record<string, Item> {
  // An object with no prototype starts as a hash table. `Object.fromEntries` would make a new shape for each name.
  const record = Object.create(null) as Record<string, Item>;
  for (const item of items) record[item.name] = item;
  return Object.setPrototypeOf(record, Object.prototype) as typeof record;
}
