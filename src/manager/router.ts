import { inject, injectable } from 'inversify';
import type { RoutedServer } from '../calls/pipeline.js';
import { type RequestRoute, Requests } from '../calls/requests.js';
import { ServerClient } from '../calls/server-client.js';
import { ToolCalls } from '../calls/tool-calls.js';
import type { ToolRoute } from '../calls/tool-route.js';
import { PatchbayError } from '../contracts/errors.js';
import type { ToolReference } from '../contracts/tool-provider.js';
import type { Request } from '../protocol/request.js';
import { andThen } from '../support/async/waiting.js';
import { quoted } from '../support/text/text.js';
import { ListWaiter } from './list-waiter.js';
import { Links } from './links.js';
import { Publisher } from './publisher.js';
import type { NamedKind, Selection } from './selection.js';
import type { ServerEntry } from './server-entry.js';
import { ServerTable } from './server-table.js';

const isReference = (tool: unknown): tool is ToolReference =>
  typeof tool === 'object' && tool !== null && 'originalName' in tool;

export const nameOf = (tool: string | ToolReference): string => (isReference(tool) ? tool.name : tool);

/** Routes a name to its server, and hands out one client for each server. */
@injectable()
export class Router {
  readonly links = new Links();
  readonly #handles = new WeakMap<ServerEntry, { target: RoutedServer; client: ServerClient }>();

  constructor(
    @inject(ServerTable) private readonly servers: ServerTable,
    @inject(Publisher) private readonly publisher: Publisher,
    @inject(ListWaiter) private readonly waiter: ListWaiter,
    @inject(Requests) private readonly requests: Requests,
    @inject(ToolCalls) private readonly calls: ToolCalls,
  ) {}

  /** A name is an exposed one, or with `server` an original one. The result is a promise only if a list is awaited. */
  route(
    selection: Selection,
    request: Request,
    name: string | ToolReference,
    server: string | undefined,
  ): ToolRoute | Promise<ToolRoute> {
    if (isReference(name)) {
      if (server !== undefined && server !== name.server) {
        const message = `The tool belongs to ${quoted(name.server)}, so leave out "server".`;
        throw new PatchbayError('INVALID_ARGUMENTS', message);
      }
      return this.routeToTool(selection, name.server, name.originalName);
    }
    if (server !== undefined) return this.routeToTool(selection, server, name);
    const known = selection.route('tools', name);
    if (known) return { target: this.target(known.server), originalName: known.originalName };
    return this.awaitRoute(selection, request, 'tools', name);
  }

  /** Routes an exposed name, after waiting for the pending lists. An abort or the manager's close ends the wait. */
  async awaitRoute(selection: Selection, request: Request, kind: NamedKind, name: string): Promise<ToolRoute> {
    request.cancelOn(this.servers.closed, true);
    const { server, originalName } = await this.waiter.entry(selection, kind, name, request.signal);
    return { target: this.target(server), originalName };
  }

  routeToTool(selection: Selection, server: string, originalName: string): ToolRoute | Promise<ToolRoute> {
    selection.refresh();
    return andThen(this.routeToServer(selection, server), ({ target }) => ({ target, originalName }));
  }

  routeToServer(selection: Selection, server: string): RequestRoute | Promise<RequestRoute> {
    return andThen(this.waiter.server(selection, server), (entry) => ({ target: this.#handlesOf(entry).target }));
  }

  target(server: string): RoutedServer {
    return this.#handlesOf(this.servers.get(server)).target;
  }

  clientOf(entry: ServerEntry): ServerClient;
  clientOf(entry: ServerEntry | undefined): ServerClient | undefined;
  clientOf(entry: ServerEntry | undefined): ServerClient | undefined {
    return entry && this.#handlesOf(entry).client;
  }

  clientOffering(kind: NamedKind, exposedName: string): ServerClient | undefined {
    const found = this.publisher[kind].route(exposedName);
    return this.clientOf(found && this.servers.find(found.server));
  }

  #handlesOf(entry: ServerEntry): { target: RoutedServer; client: ServerClient } {
    let handles = this.#handles.get(entry);
    if (!handles) {
      const { name, connection, removed } = entry;
      const target: RoutedServer = {
        connection,
        removed,
        registered: (tool) => this.publisher.toolOf(name, tool),
        onResult: (result) => this.links.note(entry, result),
      };
      this.#handles.set(entry, (handles = { target, client: new ServerClient(target, this.requests, this.calls) }));
    }
    return handles;
  }
}
