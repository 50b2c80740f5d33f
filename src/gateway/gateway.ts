import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Readable, Writable } from 'node:stream';
import type { Logger } from 'winston';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import { INTERNAL_ERROR } from '../contracts/protocol.js';
import type { ClientManager, TenantPool } from '../index.js';
import { createDefaultLogger } from '../support/logger.js';
import { oneLine } from '../support/text.js';
import { LONGEST_TIMER_MS, onAbort } from '../support/waiting.js';
import { ClientSession } from './client-session.js';
import { checkAccess, hostnameOf, invalidSetting, isLoopbackAddress, Refusal } from './guard.js';
import { HttpEndpoint, type HttpLimits, refuse } from './http-endpoint.js';
import { Hub, type HubSettings } from './hub.js';
import { RpcError } from './json-rpc.js';
import type { SoleClient } from './sole-client.js';
import { StreamConnection } from './streams.js';
import { type AgentToolSet, agentTools, searchTools, serversOwnTools } from './toolbox.js';

/** Gives each client the servers, tokens and approvals of its tenant. */
export interface TenantSource<Request extends IncomingMessage = IncomingMessage> {
  readonly pool: TenantPool;
  /** Asked for every request. `undefined` refuses it with a 401. */
  tenantOf(request: Request): string | undefined | Promise<string | undefined>;
}

export interface GatewayOptions extends Partial<HttpLimits> {
  /** Offer the Server Manager's tools in place of the servers' own. */
  readonly search?: boolean;
  /** Offer these tools in place of the servers' own, as in `(manager) => new CodeMode(manager)`. */
  readonly tools?: (manager: ClientManager) => AgentToolSet;
  /** The bearer token that every HTTP request must carry. */
  readonly token?: string;
  /** The names that may stand in `Host`. By default: on loopback, `localhost` and its like; elsewhere, any. */
  readonly allowedHosts?: readonly string[] | 'any';
  /** The origins of web pages on other hosts that may call, such as `https://app.example.com`. */
  readonly allowedOrigins?: readonly string[];
  /** By default, warnings go to stderr. */
  readonly logger?: Logger;
}

/** The `context` of each request that a gateway makes, as middleware, interceptors and confirmation see it. */
export interface GatewayContext {
  /** The HTTP request that opened the session, or the stateless request itself. */
  readonly request?: IncomingMessage;
}

export interface Gateway<Request extends IncomingMessage = IncomingMessage> {
  /** Serves one HTTP request, whatever its path. It needs no binding, and never rejects. */
  readonly handle: (request: Request, response: ServerResponse) => Promise<void>;
  /** Serves one client on stdio, a socket or any other streams, and resolves when it has gone. They stay open. */
  serveStreams(input: Readable, output: Writable, options?: { readonly tenant?: string }): Promise<void>;
  /** Ends every session and cancels its calls. The manager or pool stays open. */
  close(): Promise<void>;
}

interface StreamClient {
  readonly tenant?: string;
  readonly soleClient?: SoleClient;
}

const DEFAULT_HTTP_LIMITS: HttpLimits = { maxBodyBytes: 16 * 1024 * 1024, idleTimeout: 30 * 60_000, maxSessions: 1000 };

export class McpGateway<Request extends IncomingMessage> implements Gateway<Request> {
  readonly #source: ClientManager | TenantSource<Request>;
  readonly #options: GatewayOptions;
  readonly #settings: HubSettings;
  readonly #http: HttpEndpoint;
  readonly #hubs = new Map<ClientManager, Hub>();
  readonly #sessions = new Set<ClientSession>();
  #isClosed = false;

  constructor(source: ClientManager | TenantSource<Request>, options: GatewayOptions) {
    checkSettings(source, options);
    this.#source = source;
    const { allowedHosts: hosts } = options;
    const allowedHosts = hosts === 'any' ? hosts : hosts?.map((host) => hostnameOf(host) ?? host);
    this.#options = { ...options, allowedHosts };
    this.#settings = {
      logger: options.logger ?? createDefaultLogger(),
      createToolbox: options.tools ? agentTools(options.tools) : options.search ? searchTools : serversOwnTools,
    };
    this.#http = new HttpEndpoint(limitsOf(options));
    // Lists wait for servers only in the gateway's first moments, which begin now.
    if (!('pool' in source)) this.#hubOf(source);
  }

  readonly handle = async (request: Request, response: ServerResponse): Promise<void> => {
    try {
      const { localAddress } = request.socket;
      const isLoopback = localAddress !== undefined && isLoopbackAddress(localAddress);
      checkAccess(request.headers, { ...this.#options, isLoopback });
      const tenant = await this.#tenantOf(request);
      this.#assertOpen();
      await this.#http.serve({
        request,
        response,
        tenant,
        useHub: (work) => this.#useHub(tenant, work),
        createSession: () => this.#createSession(tenant, { request }),
      });
    } catch (error) {
      refuse(response, this.#refusalFor(error));
    }
  };

  async serveStreams(input: Readable, output: Writable, client: StreamClient = {}): Promise<void> {
    const { tenant, soleClient } = client;
    await this.#useHub(tenant, async (hub) => {
      const session = this.#createSession(tenant, {});
      soleClient?.attach(session, hub.manager);
      const { closed } = new StreamConnection(session, hub, input, output);
      const stopWatching = onAbort(hub.closed, () => session.close());
      await closed;
      stopWatching();
    });
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    for (const session of this.#sessions) session.close();
    for (const hub of this.#hubs.values()) hub.close();
  }

  async #tenantOf(request: Request): Promise<string | undefined> {
    if (!('pool' in this.#source)) return undefined;
    const tenant = await this.#source.tenantOf(request);
    if (tenant) return tenant;
    throw new Refusal(401, 'This request has no valid credentials.');
  }

  #useHub(tenant: string | undefined, work: (hub: Hub) => Promise<void>): Promise<void> {
    const source = this.#source;
    if (!('pool' in source)) return work(this.#hubOf(source));
    const name = tenant ?? '';
    const hold: HubSettings['hold'] = (held) => source.pool.use(name, () => held);
    return source.pool.use(name, (manager) => work(this.#hubOf(manager, hold)));
  }

  #hubOf(manager: ClientManager, hold?: HubSettings['hold']): Hub {
    this.#assertOpen();
    const known = this.#hubs.get(manager);
    if (known) return known;
    const hub = new Hub(manager, { ...this.#settings, hold });
    if (hub.closed.aborted) throw new PatchbayError('CLOSED', 'The manager behind the gateway is closed.');
    this.#hubs.set(manager, hub);
    onAbort(hub.closed, () => this.#hubs.delete(manager));
    return hub;
  }

  #createSession(tenant: string | undefined, context: GatewayContext): ClientSession {
    this.#assertOpen();
    const session = new ClientSession(tenant, context);
    this.#sessions.add(session);
    onAbort(session.ended, () => this.#sessions.delete(session));
    return session;
  }

  #assertOpen(): void {
    if (this.#isClosed) throw new PatchbayError('CLOSED', 'The gateway is closed.');
  }

  /** The text of an error from the application's own code is for its operator, not for the client. */
  #refusalFor(error: unknown): RpcError {
    if (error instanceof RpcError) return error;
    if (error instanceof PatchbayError && error.code === 'CLOSED') return new Refusal(503, error.message);
    this.#settings.logger.warn(`The gateway could not serve a request: ${oneLine(messageOf(error))}`);
    return new Refusal(500, 'Internal error.', INTERNAL_ERROR);
  }
}

function checkSettings(
  source: Partial<Pick<ClientManager, 'executeTool'> & TenantSource<never>> | undefined,
  { token, search, tools }: GatewayOptions,
): void {
  const isPool = typeof source?.pool?.use === 'function' && typeof source.tenantOf === 'function';
  if (!isPool && typeof source?.executeTool !== 'function')
    throw invalidSetting('needs a ClientManager, or { pool, tenantOf }');
  if (search && tools) throw invalidSetting('takes "search" or "tools", but not both');
  if (token !== undefined && !/^[!-~]+$/.test(token))
    throw invalidSetting('needs a token of one or more printable ASCII characters, with no space');
}

function limitsOf(options: GatewayOptions): HttpLimits {
  const limit = (name: keyof HttpLimits): number => {
    const value = options[name] ?? DEFAULT_HTTP_LIMITS[name];
    if (typeof value === 'number' && value > 0) return value;
    throw invalidSetting(`needs a positive number as "${name}"`);
  };
  const idleTimeout = Math.min(limit('idleTimeout'), LONGEST_TIMER_MS);
  return { maxBodyBytes: limit('maxBodyBytes'), maxSessions: limit('maxSessions'), idleTimeout };
}
