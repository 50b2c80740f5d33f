import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Readable, Writable } from 'node:stream';
import type { Logger } from 'winston';
import { messageOf, PatchbayError, tryOrNothing } from '../contracts/errors.js';
import type { McpProvider } from '../contracts/mcp-provider.js';
import { INTERNAL_ERROR } from '../contracts/protocol.js';
import type { ClientManager } from '../index.js';
import { RpcError } from '../rpc/rpc-error.js';
import { MAX_TIMER_MS, onAbort } from '../support/async/waiting.js';
import { Budgets, isOverBudget } from '../support/budget/budget.js';
import { SOLE_TENANT_DEFAULTS } from '../support/budget/limits.js';
import { createDefaultLogger } from '../support/logging/default-logger.js';
import { internalsOf, poolBudgets } from '../support/mcp/internals.js';
import { checkOptions, type Rules, rules } from '../support/options/check.js';
import { fenceOf } from '../support/storage/kept-texts.js';
import { oneLine } from '../support/text/text.js';
import { agentTools, searchTools, serversOwnTools, type ToolboxFactory } from './catalogue/toolbox.js';
import { UriOwnersByTenant } from './catalogue/uri-owners.js';
import { Refusal } from './http/access.js';
import type { TokenClaims } from './http/auth/settings.js';
import { HttpEndpoint, refuse, tooManyRequests } from './http/endpoint.js';
import { type HttpRequest, type HttpResponse, parsedBodyOf, rawOf, takeOver } from './http/frameworks.js';
import { type Caller, Gate } from './http/gate.js';
import { checkSource, type GatewayOptions, invalidSetting, PROVIDER, type TenantSource } from './options.js';
import { GatewayState } from './relay/gateway-state.js';
import { SharedState } from './relay/shared-state.js';
import { ClientSession } from './session/client-session.js';
import { DEFAULT_MAX_BODY_BYTES, maxValuesFor } from './session/parsing.js';
import type { SoleClient } from './stdio/sole-client.js';
import { serveConnection } from './stdio/stream-connection.js';

/** The `context` of each request that a gateway makes, unless a toolset has its own. */
export interface GatewayContext {
  /** The HTTP request that opened the session. Without a session, or with a toolset, the current one. */
  readonly request?: IncomingMessage;
  /** With `auth`, the claims of that request's access token. */
  readonly claims?: TokenClaims;
}

export interface Gateway<Request extends HttpRequest = IncomingMessage> {
  /**
   * Serves one HTTP request, whatever its path. It takes Node's objects or Fastify's wrappers, and the body if a
   * framework has parsed it and keeps it elsewhere than on `request`. It is already bound, and never rejects.
   */
  readonly handle: (
    request: Request | { readonly raw: IncomingMessage },
    response: HttpResponse,
    body?: unknown,
  ) => Promise<void>;
  /** Serves one client on stdio, a socket or any other streams, and resolves when it has gone. The streams stay open. */
  serveStreams(input: Readable, output: Writable, options?: { readonly tenant?: string }): Promise<void>;
  /** Ends every session and cancels its calls. The manager or pool stays open. */
  close(): Promise<void>;
}

const STREAM_RULES: Rules<{ tenant?: string }> = { tenant: rules.text };

export class McpGateway<Request extends HttpRequest> implements Gateway<Request> {
  readonly #source: McpProvider | TenantSource<Request>;
  readonly #gate: Gate<Request>;
  readonly #logger: Logger;
  readonly #budgets: Budgets;
  readonly #maxValues: number;
  readonly #createToolbox: ToolboxFactory;
  readonly #uriOwners: UriOwnersByTenant;
  readonly #http: HttpEndpoint;
  readonly #states = new Map<McpProvider, GatewayState>();
  readonly #closing = new AbortController();

  constructor(source: McpProvider | TenantSource<Request>, options: GatewayOptions<never>) {
    checkSource(source);
    if (options.search && options.tools) throw invalidSetting('takes "search" or "tools", but not both');
    if (options.budget && 'pool' in source)
      throw invalidSetting('has a pool, so "budget" must be an option of the pool');
    this.#source = source;
    this.#budgets =
      ('pool' in source && poolBudgets.get(source.pool)) || new Budgets(options.budget, SOLE_TENANT_DEFAULTS);
    this.#logger = options.logger ?? createDefaultLogger();
    this.#gate = new Gate('pool' in source ? source : undefined, { ...options, logger: this.#logger });
    // The public signatures tie the parameter of `tools` to the type of the source.
    const tools = options.tools as GatewayOptions<McpProvider>['tools'];
    this.#createToolbox = tools ? agentTools(tools) : options.search ? searchTools : serversOwnTools;
    const { maxBodyBytes = DEFAULT_MAX_BODY_BYTES, maxSessions = 1000 } = options;
    const idleTimeout = Math.min(options.idleTimeout ?? 30 * 60_000, MAX_TIMER_MS);
    this.#maxValues = maxValuesFor(maxBodyBytes);
    this.#http = new HttpEndpoint({ maxBodyBytes, maxSessions, idleTimeout });
    this.#uriOwners = new UriOwnersByTenant(idleTimeout);
    // Create the state at once, since the time for which lists wait for starting servers counts from then.
    if (!('pool' in source)) this.#stateOf(source);
  }

  readonly handle = async (given: HttpRequest, reply: HttpResponse, body?: unknown): Promise<void> => {
    try {
      await this.#serveHttp(given as Request, takeOver(reply), body);
    } catch (error) {
      const refusal = this.#refusalFor(error);
      // This fails too if the application has passed something that is no response.
      tryOrNothing(() => refuse(rawOf(reply), refusal));
    }
  };

  async serveStreams(input: Readable, output: Writable, options?: { readonly tenant?: string }): Promise<void> {
    checkOptions('serveStreams', options, STREAM_RULES);
    const tenant = options?.tenant;
    const hasPool = 'pool' in this.#source;
    if (hasPool && !tenant) throw invalidSetting('has a pool, so serveStreams needs a "tenant"');
    if (!hasPool && tenant !== undefined) throw invalidSetting('has no pool, so serveStreams takes no "tenant"');
    await this.serveClient(input, output, tenant);
  }

  async serveClient(input: Readable, output: Writable, tenant?: string, soleClient?: SoleClient): Promise<void> {
    await this.#useState({ tenant }, undefined, async (state) => {
      const session = this.#createSession({ tenant }, {}).closeOn(state.shared.closed);
      soleClient?.attach(session, state.provider);
      await serveConnection(session, state, { input, output, maxValues: this.#maxValues }).finally(() =>
        session.close(),
      );
    });
  }

  async close(): Promise<void> {
    this.#closing.abort();
    for (const state of this.#states.values()) state.shared.close();
    this.#uriOwners.clear();
  }

  async #serveHttp(given: Request, response: ServerResponse, body: unknown): Promise<void> {
    const request = rawOf<IncomingMessage>(given);
    const caller = await this.#gate.admit(given, request, response);
    if (!caller) return;
    const { tenant, user, claims } = caller;
    this.#assertOpen();
    await this.#http.serve({
      request,
      response,
      tenant,
      user,
      parsed: parsedBodyOf(given, body),
      budget: this.#budgets.of(tenant),
      useState: (work) => this.#useState(caller, given, work),
      authorize: async () => {
        if ('pool' in this.#source && this.#source.toolsetOf) await this.#useState(caller, given, async () => {});
      },
      createSession: () => this.#createSession(caller, { request, claims }),
    });
  }

  #useState(caller: Caller, request: Request | undefined, work: (state: GatewayState) => Promise<void>): Promise<void> {
    const source = this.#source;
    const { tenant, claims } = caller;
    // A toolset may bind what it reads from the request, so it must not be given the one that opened the session.
    const through = (toolset: McpProvider, { shared }: GatewayState): GatewayState =>
      new GatewayState(shared, toolset, request && { request: rawOf<IncomingMessage>(request), claims });
    if (!('pool' in source)) {
      const state = this.#stateOf(source);
      return work(internalsOf(source)?.key === undefined ? state : through(source, state));
    }
    return source.pool.use(tenant!, async (manager) => {
      const toolset = source.toolsetOf && (await toolsetFor(source, manager, request, caller));
      const state = this.#stateOf(manager, tenant);
      return work(toolset ? through(toolset, state) : state);
    });
  }

  #stateOf(provider: McpProvider, tenant?: string): GatewayState {
    this.#assertOpen();
    const known = this.#states.get(provider);
    if (known) return known;
    const { owners, release } = this.#uriOwners.acquire(tenant, fenceOf(provider));
    const lease = 'pool' in this.#source ? leaseOf(this.#source.pool, tenant!) : undefined;
    const state = new GatewayState(
      new SharedState(provider, this.#createToolbox, owners, this.#budgets.of(tenant), lease),
    );
    const { closed } = state.shared;
    this.#states.set(provider, state);
    onAbort(closed, release);
    onAbort(closed, () => this.#states.delete(provider));
    if (closed.aborted) throw new PatchbayError('CLOSED', 'The manager behind the gateway is closed.');
    return state;
  }

  #createSession({ tenant, user }: Caller, context: GatewayContext): ClientSession {
    this.#assertOpen();
    return new ClientSession(tenant, user, context, this.#logger, this.#budgets.of(tenant)).closeOn(
      this.#closing.signal,
    );
  }

  #assertOpen(): void {
    if (this.#closing.signal.aborted) throw new PatchbayError('CLOSED', 'The gateway is closed.');
  }

  /** The text of an error from the application's own code goes to the log, and not to the client. */
  #refusalFor(error: unknown): RpcError {
    if (error instanceof RpcError) return error;
    if (isOverBudget(error)) return tooManyRequests(error);
    if (error instanceof PatchbayError && error.code === 'CLOSED') return new Refusal(503, error.message);
    this.#logger.warn(`The gateway could not serve a request: ${oneLine(messageOf(error))}`);
    return new Refusal(500, 'Internal error.', INTERNAL_ERROR);
  }
}

/** It is made here, since a closure of a request would keep that request for as long as the manager is open. */
function leaseOf(pool: TenantSource['pool'], tenant: string): (work: Promise<unknown>) => Promise<unknown> {
  return (work) => pool.use(tenant, () => work);
}

/** Rejects unless `toolsetOf` gives a provider of this manager. Nothing falls back to the whole manager. */
async function toolsetFor<Request extends HttpRequest>(
  source: TenantSource<Request>,
  manager: ClientManager,
  request: Request | undefined,
  { claims = {}, challenge }: Caller,
): Promise<McpProvider> {
  let toolset: McpProvider | undefined;
  try {
    toolset = await source.toolsetOf?.(manager, request as Request, claims);
  } catch (cause) {
    // Wrapped, since the client would be sent the text of some kinds of error.
    throw invalidSetting(`got an error from "toolsetOf" (${messageOf(cause)})`, cause);
  }
  if (!toolset) {
    challenge?.();
    throw new Refusal(403, 'This request may use no tools.');
  }
  const host = internalsOf(toolset)?.host;
  const isOwn = host ? host === internalsOf(manager)?.host : toolset.tenant === manager.tenant;
  if (isOwn && PROVIDER.accepts(toolset)) return toolset;
  throw invalidSetting('needs "toolsetOf" to return a toolset of the manager that it is given');
}
