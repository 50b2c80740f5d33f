import { PatchbayError } from '../contracts/errors.js';
import type { RegisteredTool } from '../contracts/events.js';
import { type ClientManager, ServerManager, type ServerSummary } from '../index.js';
import { suggestionFor } from '../support/text/suggest.js';
import { quoted } from '../support/text/text.js';

/** The tools that a program may see and call: those that the manager offers to a model. */
export class Catalogue {
  readonly #manager: ClientManager;
  readonly #servers: ServerManager;
  readonly #tools: ReturnType<ClientManager['createOwnTools']>;

  constructor(manager: ClientManager) {
    this.#manager = manager;
    this.#servers = new ServerManager(manager);
    this.#tools = manager.createOwnTools();
  }

  /** Every server, with the tools that are known so far under the server's own names. It starts none. */
  async servers(): Promise<ServerSummary[]> {
    const names = new Map<string, string[]>();
    for (const { server, originalName } of await this.#tools.list()) {
      if (!names.has(server)) names.set(server, []);
      names.get(server)?.push(originalName);
    }
    return this.#servers.listServers().map((server) => ({ ...server, tools: names.get(server.name) ?? [] }));
  }

  async search(query: string, limit: number, server: string | undefined): Promise<RegisteredTool[]> {
    return (await this.#manager.searchTools(query, { limit, server })).map(({ tool }) => tool);
  }

  /** It waits for this server alone, and rejects with its error if it cannot list its tools. */
  async toolsOf(server: string, signal: AbortSignal | undefined): Promise<readonly RegisteredTool[]> {
    await this.#servers.connectToServer(server, { signal });
    return this.#tools.list(server);
  }

  /** By the server's own name for it, or else the exposed one. */
  async tool(server: string, name: string, signal: AbortSignal): Promise<RegisteredTool> {
    const isMeant = (tool: RegisteredTool): boolean => tool.originalName === name;
    const known = (await this.#tools.list(server)).find(isMeant);
    if (known) return known;
    const tools = await this.toolsOf(server, signal);
    const found = tools.find(isMeant) ?? tools.find((tool) => tool.name === name);
    if (found) return found;
    const names = tools.map(({ originalName }) => originalName);
    const message = `The server ${quoted(server)} has no tool ${quoted(name)}.${suggestionFor(name, names)}`;
    throw new PatchbayError('TOOL_NOT_FOUND', message, { server });
  }
}
