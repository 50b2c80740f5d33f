import { firstValueFrom } from 'rxjs';
import { PatchbayError } from '../contracts/errors.js';
import type { RegisteredTool } from '../contracts/events.js';
import { type ClientManager, ServerManager, type ServerSummary } from '../index.js';
import { suggestionFor } from '../support/suggest.js';
import { quoted } from '../support/text.js';

/** The tools that a program may see and call: those that the manager offers to a model. */
export class Catalogue {
  readonly #manager: ClientManager;
  readonly #servers: ServerManager;

  constructor(manager: ClientManager) {
    this.#manager = manager;
    this.#servers = new ServerManager(manager);
  }

  /** Every server, with the tools that are known so far under the server's own names. It starts none. */
  async servers(): Promise<ServerSummary[]> {
    const originalNames = new Map((await this.#known()).map(({ name, originalName }) => [name, originalName]));
    return this.#servers
      .listServers()
      .map((server) => ({ ...server, tools: server.tools.flatMap((name) => originalNames.get(name) ?? []) }));
  }

  async search(query: string, limit: number, server: string | undefined): Promise<RegisteredTool[]> {
    return (await this.#manager.searchTools(query, { limit, server })).map(({ tool }) => tool);
  }

  /** It waits for this server alone, and rejects with its error if it cannot list its tools. */
  async toolsOf(server: string, signal: AbortSignal | undefined): Promise<RegisteredTool[]> {
    await this.#servers.connectToServer(server, { signal });
    return (await this.#known()).filter((tool) => tool.server === server);
  }

  /** By the server's own name for it, or else the exposed one. */
  async tool(server: string, name: string, signal: AbortSignal): Promise<RegisteredTool> {
    const isMeant = (tool: RegisteredTool): boolean => tool.server === server && tool.originalName === name;
    const known = (await this.#known()).find(isMeant);
    if (known) return known;
    const tools = await this.toolsOf(server, signal);
    const found = tools.find(isMeant) ?? tools.find((tool) => tool.name === name);
    if (found) return found;
    const names = tools.map(({ originalName }) => originalName);
    const message = `The server ${quoted(server)} has no tool ${quoted(name)}.${suggestionFor(name, names)}`;
    throw new PatchbayError('TOOL_NOT_FOUND', message, { server });
  }

  #known(): Promise<readonly RegisteredTool[]> {
    return firstValueFrom(this.#manager.tools$, { defaultValue: [] });
  }
}
