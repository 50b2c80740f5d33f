import type { Prompt, Resource, ResourceTemplate } from '@modelcontextprotocol/sdk/types.js';
import type { RegisteredTool } from '../../contracts/events.js';
import type { McpProvider, ServerResources } from '../../contracts/mcp-provider.js';
import type { ServerDetails } from '../../contracts/tool-provider.js';
import { mapInSlices } from '../../support/async/slices.js';
import { delay, ignore, settledWithin } from '../../support/async/waiting.js';
import type { CatalogueCache } from './catalogue-cache.js';
import { shownPrompt, shownResource, shownTemplate } from './definitions.js';
import { mapUri } from './uri-fields.js';
import type { Uris } from './uris.js';
import type { ToolsByAudience } from './view-index.js';

/** Some hosts list once and ignore changes, so lists wait this long after the start for servers that are not cached. */
const START_WAIT_MS = 3000;
/** After `START_WAIT_MS`, a list waits only this long. A slower server is announced by `list_changed`. */
const LIST_WAIT_MS = 250;

/** The merged lists of all servers, as a client is shown them. No list waits long for a slow server. */
export class Listings {
  constructor(
    private readonly provider: McpProvider,
    private readonly uris: Uris,
    private readonly cache: CatalogueCache,
  ) {}

  /** Resolves when every server has listed, is cached or has failed, or when the wait for the start times out. */
  get started(): Promise<void> {
    return (this.cache.started ??= this.#awaitStart());
  }

  /** The servers that have neither been connected nor read from the cache. */
  unlistedServers(): ServerDetails[] {
    return this.provider.servers().filter(({ protocolVersion }) => protocolVersion === undefined);
  }

  async tools(): Promise<readonly RegisteredTool[]> {
    await this.provider.whenListed(await this.#listOptions());
    return this.provider.listTools();
  }

  /** The tools for models and for views. Unlike `tools`, it does not wait long for a caller's private list. */
  async toolsByAudience(): Promise<ToolsByAudience> {
    const { provider } = this;
    const options = await this.#listOptions();
    const reader = {};
    const listing = provider.whenListed(options).then(() => provider.listTools({ reader }));
    await settledWithin(listing, options.waitMs);
    return { model: provider.tools({ reader }), app: provider.tools({ reader, audience: 'app' }) };
  }

  async prompts(): Promise<Prompt[]> {
    return mapInSlices(Object.values(await this.provider.getAllPrompts(await this.#listOptions())), shownPrompt);
  }

  async resources(): Promise<Resource[]> {
    const shown: Resource[][] = [];
    for (const { server, resources } of await this.#resourcesByServer()) {
      const show = this.uris.shownBy(server, 'list');
      shown.push(await mapInSlices(resources, (resource) => mapUri(shownResource(resource), show)));
    }
    return shown.flat();
  }

  async resourceTemplates(): Promise<ResourceTemplate[]> {
    const servers: ServerResources[] = [];
    for (const lists of await this.#resourcesByServer())
      servers.push({ ...lists, resourceTemplates: await mapInSlices(lists.resourceTemplates, shownTemplate) });
    return this.uris.shownTemplates(servers);
  }

  /** Each server's instructions, under its name. It waits as a list does, since a host asks just after the start. */
  async instructions(): Promise<string> {
    await this.tools();
    return this.provider
      .servers()
      .flatMap(({ name, instructions }) => (instructions ? [`# ${name}\n\n${instructions}`] : []))
      .join('\n\n');
  }

  get #startWaitLeft(): number {
    return this.cache.createdAt + START_WAIT_MS - performance.now();
  }

  async #resourcesByServer(): Promise<ServerResources[]> {
    const { waitMs } = await this.#listOptions();
    // `getAllResources` does not connect a server that was only registered.
    const idle = this.unlistedServers().filter(({ state }) => state === 'idle');
    await Promise.allSettled(idle.map(({ name }) => this.provider.whenListed({ server: name, waitMs })));
    return this.provider.getAllResources({ waitMs });
  }

  /** Waits for the servers to start, and then returns how much longer a list may wait. */
  async #listOptions(): Promise<{ waitMs: number }> {
    await this.started;
    return { waitMs: Math.max(LIST_WAIT_MS, this.#startWaitLeft) };
  }

  async #awaitStart(): Promise<void> {
    const { provider } = this;
    // A config that has just been applied may not be registered until the next turn.
    await delay(0);
    // This starts all the lazy servers that are not cached.
    provider.whenListed({ waitMs: 0 }).catch(ignore);
    // In order, since waiting for a later server would let it take the names of a slower one before it.
    for (const { name: server } of this.unlistedServers()) {
      if (provider.servers({ server })[0]?.state === 'failed') continue;
      const waitMs = Math.max(0, this.#startWaitLeft);
      await provider.whenListed({ server, waitMs }).catch(ignore);
    }
  }
}
