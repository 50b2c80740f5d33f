import type { Prompt, Resource, ResourceTemplate, Tool } from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable } from 'inversify';
import { Subject } from 'rxjs';
import type { Logger } from 'winston';
import type { Catalogue } from '../connection/catalogue.js';
import { withheldIn } from '../connection/definitions.js';
import type { Change, Registered, ServerStatus } from '../contracts/events.js';
import type { NamingPolicy } from '../contracts/naming.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import type { StoredClaims } from '../registry/name-claims.js';
import { NameOrder } from '../registry/name-order.js';
import { NameTable } from '../registry/names.js';
import { type ById, type Named, Registry } from '../registry/registry.js';
import type { LockFile } from '../support/lock-file/lock-file.js';
import { changeBetween } from '../support/mcp/changes.js';
import { copyJson, isRecord, isSameList } from '../support/json/json.js';
import { spellPrompt, spellTool } from '../registry/spelling.js';
import { quoted } from '../support/text/text.js';
import { isVisibleTo } from '../support/mcp/visibility.js';
import { ignore } from '../support/async/waiting.js';
import { NameMemory, type StoredNames } from './name-memory.js';
import type { ServerEntry } from './server-entry.js';
import { ServerTable } from './server-table.js';
import { type Stream, Streams } from './streams.js';

const MAX_NAMES_IN_A_WARNING = 50;

/** One server's resources and templates, and the catalogue's lists that they were merged from. */
interface PublishedResources {
  readonly lists: readonly ById<unknown>[];
  readonly items: ById<Resource | ResourceTemplate>;
}
const NO_RESOURCES: PublishedResources = { lists: [], items: new Map() };

const toolsForModels = new WeakMap<ReadonlyMap<string, Tool>, ReadonlyMap<string, Tool>>();

/** Leaves out the tools that are only for MCP Apps' views: they get no exposed name, and are in no listing. */
export function forModels(tools: ReadonlyMap<string, Tool>): ReadonlyMap<string, Tool> {
  const isShown = (tool: Tool): boolean => isVisibleTo('model', tool);
  const shown =
    toolsForModels.get(tools) ??
    ([...tools.values()].every(isShown) ? tools : new Map([...tools].filter(([, tool]) => isShown(tool))));
  toolsForModels.set(tools, shown);
  return shown;
}

/** Copies servers' lists into the registries when `NameOrder` allows it, and emits the changes to lists and states. */
@injectable()
export class Publisher {
  readonly tools: Registry<Tool>;
  readonly prompts: Registry<Prompt>;
  readonly order: NameOrder<ServerEntry>;
  /** Emits after each change, when the registries are up to date. */
  readonly settled$ = new Subject<void>();
  /** Set while servers' stored names are being read. No server gets names meanwhile, since it might take another's. */
  restored: Promise<void> | undefined;
  /** Grows whenever a list or a state may have changed. */
  changeCount = 0;
  readonly #resources = new Map<string, PublishedResources>();
  /** For each locked server, the original names of the tools that are withheld. */
  readonly #withheld = new Map<string, ReadonlySet<string>>();
  readonly #statuses = new Map<string, ServerStatus>();

  constructor(
    @inject(ServerTable) private readonly servers: ServerTable,
    @inject(Streams) private readonly streams: Streams,
    @inject(NameMemory) private readonly memory: NameMemory,
    @inject(INTERNAL_TOKENS.Naming) { propose, dependsOnOrder }: NamingPolicy,
    @inject(INTERNAL_TOKENS.BigIntegers) bigIntegers: boolean,
    @inject(INTERNAL_TOKENS.Lock) lock: LockFile | undefined,
  ) {
    this.tools = new Registry(new NameTable(propose, spellTool, lock?.names.tools), bigIntegers);
    this.prompts = new Registry(new NameTable(propose, spellPrompt, lock?.names.prompts), bigIntegers);
    this.order = new NameOrder(dependsOnOrder);
    servers.changed$.subscribe((name) => this.#follow(name));
  }

  get statuses(): ServerStatus[] {
    return [...this.#statuses.values()];
  }

  /** A definition under its exposed name. A tool that is only for MCP Apps' views has none, and keeps its own. */
  toolOf(server: string, definition: Tool): Registered<Tool> {
    return this.tools.entryFor(server, definition, isVisibleTo('model', definition) ? undefined : definition.name);
  }

  resourcesOf(server: string): ById<Resource | ResourceTemplate> {
    return (this.#resources.get(server) ?? NO_RESOURCES).items;
  }

  /** Whether the server's tools are published, and are the same for every caller. */
  hasAllToolsOf(entry: ServerEntry): boolean {
    return entry.isListed && this.order.isNamed(entry.name) && !entry.hasPerCallerTools;
  }

  /** Publishes the lists that `NameOrder` is holding once its grace period ends, if any of them is `wanted`. */
  releaseHeld(wanted?: readonly ServerEntry[]): void {
    const isWanted = this.order.held.some((entry) => wanted?.includes(entry) ?? true);
    if (isWanted && this.order.graceLeftMs === 0) this.#change(ignore, true);
  }

  /** Lets later servers get their names, though these entries are still connecting. */
  stopWaitingFor(entries: readonly ServerEntry[]): void {
    this.#change(() => entries.forEach((entry) => this.order.stopWaitingFor(entry)));
  }

  #follow(name: string): void {
    this.#change(() => {
      const entry = this.servers.find(name);
      if (entry?.isApp) this.tools.nameTable.app = name;
      else if (entry && !entry.isLocked && !this.#statuses.has(name) && this.memory.isEnabled)
        this.#restoreNames(entry);
      this.#publishStatus(name);
      // While a replacement server starts, the old lists stay, so that only the real difference is emitted.
      if (!entry) this.#withdraw(name);
      else if (this.order.isNamed(name) && !entry.isArriving) this.#publishLists(entry);
    });
  }

  /** Records are read in parallel, and applied in the order of registration. */
  #restoreNames(entry: ServerEntry): void {
    const server = entry.name;
    const reading = this.memory.read(server, () => this.#namesInCache(entry));
    const restored: Promise<void> = Promise.all([reading, this.restored]).then(([names]) => {
      if (this.servers.find(server)) {
        this.tools.nameTable.claims.restore(server, names?.tools);
        this.prompts.nameTable.claims.restore(server, names?.prompts);
      }
      if (this.restored !== restored) return;
      this.restored = undefined;
      this.#change(ignore);
    });
    this.restored = restored;
  }

  /** Releases before 0.3.0 stored no names, so the claims are inferred from the cached catalogue. */
  async #namesInCache({ name, connection }: ServerEntry): Promise<StoredNames | undefined> {
    const lists = await connection.cachedLists.peek();
    if (!lists) return undefined;
    const claimsTo = (kind: keyof StoredNames): StoredClaims => {
      const named = lists[kind].filter((item): item is Tool => isRecord(item) && typeof item.name === 'string');
      const originals = named.filter((item) => isVisibleTo('model', item)).map((item) => item.name);
      return this[kind].nameTable.claimsTo(name, originals);
    };
    return { tools: claimsTo('tools'), prompts: claimsTo('prompts') };
  }

  #change(work: () => void, isNeeded = false): void {
    this.streams.hold(() => {
      work();
      const admitted = this.restored ? [] : this.order.admit(this.servers.entries, isNeeded);
      for (const entry of admitted) this.#publishLists(entry);
      this.#saveNames();
      this.changeCount++;
    });
    this.settled$.next();
  }

  #publishLists({ name, connection: { catalogue, server } }: ServerEntry): void {
    const tools = this.tools.update(name, forModels(catalogue.list('tools').items));
    const prompts = this.prompts.update(name, catalogue.list('prompts').items);
    warnOfRemapping(server.logger, 'tool', tools.displaced);
    warnOfRemapping(server.logger, 'prompt', prompts.displaced);
    this.#emitTools(name, tools.change, server.lock && this.#newlyWithheld(name, catalogue));
    emit(this.streams.promptChanges, prompts.change, this.prompts.copyOf);
    this.#publishResources(name, catalogue);
    this.streams.published.emit(() => name);
  }

  #saveNames(): void {
    const [tools, prompts] = [this.tools.nameTable.claims, this.prompts.nameTable.claims];
    for (const server of new Set([...tools.changed, ...prompts.changed])) {
      this.memory.save(server, { tools: tools.toStored(server), prompts: prompts.toStored(server) });
    }
    tools.changed.clear();
    prompts.changed.clear();
  }

  #publishStatus(name: string): void {
    const before = this.#statuses.get(name);
    const status = this.servers.find(name)?.connection.lifecycle.status;
    if (status?.state === before?.state && status?.error === before?.error) return;
    if (status) {
      this.#statuses.set(name, status);
      this.tools.reserve(name);
      this.prompts.reserve(name);
    } else {
      this.#statuses.delete(name);
    }
    this.streams.servers.emit(() => this.statuses);
  }

  #withdraw(name: string): void {
    this.order.forget(name);
    this.#withheld.delete(name);
    this.#emitTools(name, this.tools.remove(name));
    emit(this.streams.promptChanges, this.prompts.remove(name), this.prompts.copyOf);
    this.#publishResources(name, undefined);
    this.streams.published.emit(() => name);
  }

  #newlyWithheld(server: string, catalogue: Catalogue): string[] {
    const before = this.#withheld.get(server);
    const now = withheldIn(catalogue.list('tools'));
    this.#withheld.set(server, new Set(now));
    return now.filter((name) => !before?.has(name)).map((name) => this.tools.nameTable.nameOf(server, name));
  }

  #emitTools(server: string, change: Change<Registered<Tool>> | undefined, withheld: readonly string[] = []): void {
    const event = withheld.length === 0 ? change : { server, added: [], removed: [], updated: [], ...change, withheld };
    emit(this.streams.toolChanges, event, this.tools.copyOf);
    if (change) this.streams.tools.emit(() => this.tools.all);
  }

  #publishResources(name: string, catalogue: Catalogue | undefined): void {
    const before = this.#resources.get(name) ?? NO_RESOURCES;
    const lists = catalogue ? [catalogue.list('resources').items, catalogue.list('resourceTemplates').items] : [];
    if (isSameList(before.lists, lists)) return;
    const items = new Map(lists.flatMap((list): [string, Resource | ResourceTemplate][] => [...list]));
    if (catalogue) this.#resources.set(name, { lists, items });
    else this.#resources.delete(name);
    emit(this.streams.resourceChanges, changeBetween(name, before.items, items), copyJson);
  }
}

function warnOfRemapping(logger: Logger, noun: string, displaced: readonly Named[]): void {
  if (displaced.length === 0) return;
  const shown = displaced.slice(0, MAX_NAMES_IN_A_WARNING).map(({ name }) => quoted(name));
  const more = displaced.length > shown.length ? `, and ${displaced.length - shown.length} more` : '';
  const subject = displaced.length === 1 ? `a ${noun} name` : `${displaced.length} ${noun} names`;
  const message = `Another server holds ${subject} of this one. Remapped: ${shown.join(', ')}${more}.`;
  logger.warn(message, { topic: 'remapping' });
}

function emit<T>(stream: Stream<Change<T>>, change: Change<T> | undefined, copyOf: (item: T) => T): void {
  if (!change) return;
  const { added, removed, updated } = change;
  stream.emit(() => ({
    ...change,
    added: added.map(copyOf),
    removed: removed.map(copyOf),
    updated: updated.map(copyOf),
  }));
}
