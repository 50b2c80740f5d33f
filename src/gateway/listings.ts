import type { Prompt, Resource, ResourceTemplate, Tool } from '@modelcontextprotocol/sdk/types.js';
import { first, lastValueFrom, type Subscription, switchMap, timer } from 'rxjs';
import type { McpClient } from '../contracts/client.js';
import type { RegisteredTool } from '../contracts/events.js';
import type { ClientManager } from '../index.js';
import { ignore, settledWithin } from '../support/waiting.js';
import { shownPrompt, shownResource, shownTemplate, shownTool } from './definitions.js';

/** Some hosts list once and ignore changes, so lists wait this long after the start for servers to come up. */
const START_WAIT_MS = 3000;
/** After that, a server that is slower than this joins by a list change. */
const LIST_WAIT_MS = 250;

/** The merged lists of all servers. None waits long for a slow one. */
export class Listings {
  readonly #manager: ClientManager;
  readonly #startedAt = performance.now();
  /** Resolves when no server is starting, or none is worth waiting for any more. */
  readonly started: Promise<void>;
  readonly #resources = new WeakMap<McpClient, Resource[]>();
  readonly #templates = new WeakMap<McpClient, ResourceTemplate[]>();
  readonly #toolChanges: Subscription;
  #toolsByName: Map<string, RegisteredTool> | undefined;

  constructor(manager: ClientManager) {
    this.#manager = manager;
    this.#toolChanges = manager.toolChanges$.subscribe(() => (this.#toolsByName = undefined));
    // A turn later, since a server that has just been registered is not connecting yet.
    const calm$ = timer(0).pipe(
      switchMap(() => manager.servers$),
      first((servers) => servers.every(({ state }) => state !== 'connecting')),
    );
    this.started = settledWithin(lastValueFrom(calm$), START_WAIT_MS);
  }

  async tools(): Promise<Tool[]> {
    await this.started;
    return Object.values(await this.#manager.getAllTools({ waitMs: this.#waitMs })).map(shownTool);
  }

  /** One tool, without copying the whole registry for each call. */
  tool(name: string): Tool | undefined {
    this.#toolsByName ??= new Map(Object.entries(this.#manager.toolsManager.getTools()));
    const tool = this.#toolsByName.get(name);
    return tool && shownTool(tool);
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

  /** The advice of each server that is known by now, under its name. */
  instructions(): string {
    return [...this.#manager.getClients()]
      .flatMap(([name, { instructions }]) => (instructions ? [`# ${name}\n\n${instructions}`] : []))
      .join('\n\n');
  }

  close(): void {
    this.#toolChanges.unsubscribe();
  }

  get #waitMs(): number {
    return Math.max(LIST_WAIT_MS, this.#startedAt + START_WAIT_MS - performance.now());
  }

  /** A server that is slow or fails is represented by its last list. */
  async #gather<Item>(last: WeakMap<McpClient, Item[]>, list: (client: McpClient) => Promise<Item[]>): Promise<Item[]> {
    await this.started;
    const clients = [...this.#manager.getClients().values()];
    const listing = clients.map((client) => list(client).then((items) => last.set(client, items), ignore));
    await settledWithin(Promise.all(listing), this.#waitMs);
    return clients.flatMap((client) => last.get(client) ?? []);
  }
}

/** Of two servers with one URI, a read goes to the first, so only its entry is listed. */
function firstOfEach<Item>(items: Item[], keyOf: (item: Item) => string): Item[] {
  const seen = new Set<string>();
  return items.filter((item) => !seen.has(keyOf(item)) && seen.add(keyOf(item)));
}
