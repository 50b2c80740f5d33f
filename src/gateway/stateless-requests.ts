import type { IncomingMessage, ServerResponse } from 'node:http';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler, type McpHttpHandler } from '@modelcontextprotocol/server';
import { ChangeFeed, isListen } from './changes.js';
import { Refusal } from './guard.js';
import type { Hub } from './hub.js';
import { GatewayServer } from './server.js';
import { toolboxFor } from './toolbox.js';

/** The requests of stateless HTTP clients. */
export class StatelessRequests {
  readonly #hub: Hub;
  readonly #maxStreams: number;
  readonly #requests: McpHttpHandler;
  /** Each listen stream has a handler of its own, so that it hears of its own resources once, whoever else listens. */
  readonly #streams = new Set<McpHttpHandler>();

  constructor(hub: Hub, maxStreams: number) {
    this.#hub = hub;
    this.#maxStreams = maxStreams;
    this.#requests = this.#createHandler();
  }

  async serve(request: IncomingMessage, response: ServerResponse, body: unknown): Promise<void> {
    const serveWith = (handler: McpHttpHandler): Promise<void> =>
      toNodeHandler(handler, { onerror: this.#hub.note })(request, response, body);
    if (!isListen(body)) return serveWith(this.#requests);

    if (this.#streams.size >= this.#maxStreams)
      throw new Refusal(503, `All ${this.#maxStreams} listen streams are in use. Try again later.`);
    const stream = this.#createHandler();
    const feed = new ChangeFeed(this.#hub, toolboxFor(this.#hub, true).changes$, (event) => stream.bus.publish(event));
    this.#streams.add(stream);
    try {
      feed.watchFor([body]);
      await serveWith(stream);
    } finally {
      feed.close();
      this.#streams.delete(stream);
    }
  }

  async close(): Promise<void> {
    await Promise.all([this.#requests, ...this.#streams].map((handler) => handler.close()));
  }

  #createHandler(): McpHttpHandler {
    return createMcpHandler(() => new GatewayServer(this.#hub, true), { legacy: 'reject', onerror: this.#hub.note });
  }
}
