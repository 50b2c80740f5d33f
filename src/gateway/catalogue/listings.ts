import type { Prompt, Resource, ResourceTemplate, Tool } from '@modelcontextprotocol/sdk/types.js';
import { first, lastValueFrom, merge, type Subscription, switchMap, takeUntil, tap, timer } from 'rxjs';
import type { McpClient } from '../../contracts/client.js';
import type { RegisteredTool, ServerStatus } from '../../contracts/events.js';
import type { ListKind } from '../../contracts/protocol.js';
import type { ClientManager } from '../../index.js';
import { ignore, settledWithin } from '../../support/async/waiting.js';
import { shownPrompt, shownResource, shownTemplate } from './definitions.js';
import { mapUri } from './uri-fields.js';
import type { Uris } from './uris.js';

/** Some hosts list once and ignore changes, so lists wait this long after the start for servers that are not cached. */
const START_WAIT_MS = 3000;
/** After that, a server that is slower than this joins by a list change. */
const LIST_WAIT_MS = 250;

/** The merged lists of all servers. None waits long for a slow one. */
export class Listings {
  readonly #manager: ClientManager;
  readonly #uris: Uris;
  readonly #startedAt = performance.now();
  readonly #tools = new WeakMap<McpClient, Tool[]>();
  readonly #resources = new WeakMap<McpClient, Resource[]>();
  readonly #templates = new WeakMap<McpClient, ResourceTemplate[]>();
  readonly #statusChanges: Subscription;
  #started: Promise<void> | undefined;
  #statuses: readonly ServerStatus[] = [];

  constructor(manager: ClientManager, uris: Uris) {
    this.#manager = manager;
    this.#uris = uris;
    this.#statusChanges = manager.servers$.subscribe((statuses) => (this.#statuses = statuses));
  }

  /** Whether another client may have other tools, since a server's headers are each caller's own. */
  get hasPerCallerTools(): boolean {
    return this.#statuses.some(({ name }) => this.#manager.hasPerCallerLists(name, 'tools'));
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
    return this.#gather('tools', this.#tools, (client) => client.listTools());
  }

  async prompts(): Promise<Prompt[]> {
    await this.started;
    return Object.values(await this.#manager.getAllPrompts({ waitMs: this.#waitMs })).map(shownPrompt);
  }

  async resources(): Promise<Resource[]> {
    return [...(await this.#resourcesByServer())].flatMap(([server, resources]) => {
      const show = this.#uris.shownBy(server);
      return resources.map((resource) => mapUri(shownResource(resource), show));
    });
  }

  async resourceTemplates(): Promise<ResourceTemplate[]> {
    const lists = await Promise.all([
      this.#gather('resources', this.#templates, async (client) =>
        (await client.listResourceTemplates()).map(shownTemplate),
      ),
      this.#resourcesByServer(),
    ]);
    return this.#uris.shownTemplates(...lists);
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

  #resourcesByServer(): Promise<Map<string, Resource[]>> {
    return this.#gather('resources', this.#resources, (client) => client.listResources());
  }

  #isUnlisted(server: string): boolean {
    return this.#manager.getClient(server).protocolVersion === undefined;
  }

  get #waitMs(): number {
    return Math.max(LIST_WAIT_MS, this.#startedAt + START_WAIT_MS - performance.now());
  }

  /** A server that is slow or fails is represented by its last list, unless that may be another caller's. */
  async #gather<Item>(
    kind: ListKind,
    last: WeakMap<McpClient, Item[]>,
    list: (client: McpClient) => Promise<Item[]>,
  ): Promise<Map<string, Item[]>> {
    await this.started;
    const clients = [...this.#manager.getClients()];
    const own = new Map<McpClient, Item[]>();
    const listsFor = (server: string): WeakMap<McpClient, Item[]> =>
      this.#manager.hasPerCallerLists(server, kind) ? own : last;
    const listing = clients.map(([name, client]) =>
      list(client).then((items) => listsFor(name).set(client, items), ignore),
    );
    await settledWithin(Promise.all(listing), this.#waitMs);
    return new Map(clients.map(([name, client]) => [name, listsFor(name).get(client) ?? []]));
  }
}
