import type { Prompt, Resource, ResourceTemplate, Tool } from '@modelcontextprotocol/sdk/types.js';
import { first, lastValueFrom, merge, type Subscription, switchMap, takeUntil, tap, timer } from 'rxjs';
import type { McpClient } from '../contracts/client.js';
import type { RegisteredTool, ServerStatus } from '../contracts/events.js';
import type { ClientManager } from '../index.js';
import { ignore, settledWithin } from '../support/waiting.js';
import { shownPrompt, shownResource, shownTemplate } from './definitions.js';

/** Some hosts list once and ignore changes, so lists wait this long after the start for servers that are not cached. */
const START_WAIT_MS = 3000;
/** After that, a server that is slower than this joins by a list change. */
const LIST_WAIT_MS = 250;

/** The merged lists of all servers. None waits long for a slow one. */
export class Listings {
  readonly #manager: ClientManager;
  readonly #startedAt = performance.now();
  readonly #tools = new WeakMap<McpClient, Tool[]>();
  readonly #resources = new WeakMap<McpClient, Resource[]>();
  readonly #templates = new WeakMap<McpClient, ResourceTemplate[]>();
  readonly #statusChanges: Subscription;
  #started: Promise<void> | undefined;
  #statuses: readonly ServerStatus[] = [];

  constructor(manager: ClientManager) {
    this.#manager = manager;
    this.#statusChanges = manager.servers$.subscribe((statuses) => (this.#statuses = statuses));
  }

  /** Resolves when every server has listed, is known from the cache or has failed, or has had its time to start. */
  get started(): Promise<void> {
    if (this.#started) return this.#started;
    const manager = this.#manager;
    const isAwaited = ({ name, state }: ServerStatus): boolean =>
      (state === 'idle' || state === 'connecting') && this.#isUnlisted(name);
    // A turn later, since a config that has just been applied may not be registered yet.
    const calm$ = timer(0).pipe(
      // This starts the lazy servers that are not cached.
      tap(() => void manager.getAllTools({ waitMs: 0 }).catch(ignore)),
      switchMap(() => merge(manager.servers$, manager.toolChanges$, manager.promptChanges$, manager.resourceChanges$)),
      first(() => !this.#statuses.some(isAwaited)),
      takeUntil(timer(this.#startedAt + START_WAIT_MS - performance.now())),
    );
    this.#started = lastValueFrom(calm$).then(ignore, ignore);
    return this.#started;
  }

  async tools(): Promise<RegisteredTool[]> {
    await this.started;
    return Object.values(await this.#manager.getAllTools({ waitMs: this.#waitMs }));
  }

  /** Under their own names, with those that are only for apps. */
  toolsByServer(): Promise<Map<string, Tool[]>> {
    return this.#gather(this.#tools, (client) => client.listTools());
  }

  async prompts(): Promise<Prompt[]> {
    await this.started;
    return Object.values(await this.#manager.getAllPrompts({ waitMs: this.#waitMs })).map(shownPrompt);
  }

  async resources(): Promise<Resource[]> {
    const resources = await this.#gather(this.#resources, (client) => client.listResources());
    return firstOfEach(resources, ({ uri }) => uri).map(shownResource);
  }

  async resourceTemplates(): Promise<ResourceTemplate[]> {
    const templates = await this.#gather(this.#templates, (client) => client.listResourceTemplates());
    return firstOfEach(templates, ({ uriTemplate }) => uriTemplate).map(shownTemplate);
  }

  /** The advice of each server, under its name. A host asks just after it has started the gateway. */
  async instructions(): Promise<string> {
    await this.tools();
    return [...this.#manager.getClients()]
      .flatMap(([name, { instructions }]) => (instructions ? [`# ${name}\n\n${instructions}`] : []))
      .join('\n\n');
  }

  /** Those that have neither been connected nor read from the cache. */
  unlistedServers(): string[] {
    return this.#statuses.map(({ name }) => name).filter((name) => this.#isUnlisted(name));
  }

  close(): void {
    this.#statusChanges.unsubscribe();
  }

  #isUnlisted(server: string): boolean {
    return this.#manager.getClient(server).protocolVersion === undefined;
  }

  get #waitMs(): number {
    return Math.max(LIST_WAIT_MS, this.#startedAt + START_WAIT_MS - performance.now());
  }

  /** A server that is slow or fails is represented by its last list. */
  async #gather<Item>(
    last: WeakMap<McpClient, Item[]>,
    list: (client: McpClient) => Promise<Item[]>,
  ): Promise<Map<string, Item[]>> {
    await this.started;
    const clients = [...this.#manager.getClients()];
    const listing = clients.map(([, client]) => list(client).then((items) => last.set(client, items), ignore));
    await settledWithin(Promise.all(listing), this.#waitMs);
    return new Map(clients.map(([name, client]) => [name, last.get(client) ?? []]));
  }
}

/** Of two servers with one URI, a read goes to the first, so only its entry is listed. */
function firstOfEach<Item>(byServer: Map<string, Item[]>, keyOf: (item: Item) => string): Item[] {
  const seen = new Set<string>();
  return [...byServer.values()].flat().filter((item) => !seen.has(keyOf(item)) && seen.add(keyOf(item)));
}
