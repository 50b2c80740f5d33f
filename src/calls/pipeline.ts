import type { CallToolResult, Result, Tool } from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable, multiInject } from 'inversify';
import type { Connection } from '../connection/connection.js';
import { isPassedOn } from '../connection/foreign-connector.js';
import type { Interceptor, RequestOptions } from '../contracts/calls.js';
import type { PluginHost } from '../contracts/context.js';
import type { RegisteredTool } from '../contracts/events.js';
import { INTERNAL_TOKENS, TOKENS } from '../contracts/tokens.js';
import { currentScope, type Params, Request } from '../protocol/request.js';
import type { TenantBudget } from '../support/budget/budget.js';
import type { Hold } from '../support/budget/hold.js';
import { weigh } from '../support/budget/weigh.js';
import { isRecord } from '../support/json/json.js';
import { snapshot } from '../support/json/snapshot.js';
import type { LocalSource } from '../support/lock-file/local-values.js';
import { clientHoldOf, OwnOptions } from '../support/mcp/internals.js';
import { requestOrigins } from '../support/lock-file/testing-hooks.js';
import { checkOptions } from '../support/options/check.js';
import { REQUEST_RULES } from '../support/options/tables.js';

const NO_OPTIONS: RequestOptions = {};

/** The options of a request that has nothing but its toolset's context. */
export class DefaultOptions extends OwnOptions implements RequestOptions {
  constructor(override readonly context: unknown) {
    super();
  }
}

/** A server as one manager sees it. Tenants that share a connection each have their own `RoutedServer`. */
export interface RoutedServer {
  readonly connection: Connection;
  /** Aborts, with a `CLOSED` error, when the server leaves the manager. */
  readonly removed?: AbortSignal;
  /** A definition under the name that the manager gives it. */
  registered(definition: Tool): RegisteredTool;
  onResult?(result: CallToolResult): void;
}

interface PipelineHost extends PluginHost {
  readonly budget?: TenantBudget;
  localSourcesBesides(server: string): LocalSource[];
}

/** The steps that all kinds of request share: making the `Request`, binding it to a server, and the interceptors. */
@injectable()
export class Pipeline {
  readonly hasInterceptors: boolean;
  #openRequests = 0;
  #lastEndedAt = 0;

  constructor(
    @inject(TOKENS.Host) private readonly host: PipelineHost,
    /** Whether results have a `bigint` for a large integer by default. */
    @inject(INTERNAL_TOKENS.BigIntegers) readonly bigIntegers: boolean,
    @multiInject(TOKENS.Interceptor) private readonly interceptors: readonly Interceptor[],
  ) {
    this.hasInterceptors = interceptors.length > 0;
  }

  /** When the last request ended, by `performance.now()`; `undefined` while one is open. */
  get idleSince(): number | undefined {
    return this.#openRequests > 0 ? undefined : this.#lastEndedAt;
  }

  /** Makes a caller's request and runs `work` with it. An abort rejects at once, whatever `work` is waiting for. */
  run<T>(
    method: string,
    given: RequestOptions | undefined,
    work: (request: Request) => Promise<T>,
    rules = REQUEST_RULES,
  ): Promise<T> {
    let options: RequestOptions;
    let charge: Charge | undefined;
    try {
      options = requestOptions(given, rules);
      charge = this.host.budget && chargeFor(this.host.budget, options);
    } catch (error) {
      return Promise.reject(error);
    }
    const wantsBigIntegers = options.bigIntegers ?? this.bigIntegers;
    const { host } = this;
    const caller = { tenant: host.tenant, host, options, scope: currentScope(), wantsBigIntegers, hold: charge?.hold };
    const request = new Request(method, undefined, caller);
    request.cancelOn(options.signal);
    this.#openRequests++;
    request.addCleanup(this.#noteEnd);
    if (charge) request.addCleanup(charge.release);
    return request.run(work);
  }

  readonly #noteEnd = (): void => {
    if (--this.#openRequests === 0) this.#lastEndedAt = performance.now();
  };

  /** From here on the request's errors name the server, and the server's removal ends it. */
  bind(request: Request, { connection, removed }: RoutedServer): void {
    request.server = connection.server;
    request.cancelOn(removed, true);
    request.throwIfCancelled();
  }

  /** Passes a request through the interceptors to `send`, which gives the checked result. */
  intercept<T>(request: Request, { connection }: RoutedServer, send: (request: Request) => Promise<T>): Promise<T> {
    if (!this.hasInterceptors) return send(request);
    const { method, caller, signal } = request;
    const { server } = connection;
    const shown = { method, server: server.name, tenant: caller?.tenant, context: caller?.options.context, signal };
    // A call whose tool is redefined comes here again.
    if (!requestOrigins.get(signal)) {
      requestOrigins.set(signal, {
        isApp: connection.connector.isApp === true,
        wantsBigIntegers: caller?.wantsBigIntegers,
        localSources: () => [server.localSource, ...this.host.localSourcesBesides(server.name)],
      });
    }
    const pass = async (index: number): Promise<Result> => {
      request.throwIfCancelled();
      const interceptor = this.interceptors[index];
      // Fork the request, so that the interceptors see a timeout and can retry.
      if (!interceptor) return (await request.fork().run(send, request)) as Result;
      const params = snapshot(request.params, 'The params', method);
      return hookResult(server, 'An interceptor', await interceptor({ ...shown, params }, () => pass(index + 1)));
    };
    return pass(0) as Promise<T>;
  }
}

interface Charge {
  readonly hold: Hold;
  readonly release: () => void;
}

/** Takes one open request of the budget, unless a gateway has taken it for this request already. */
function chargeFor(budget: TenantBudget, options: RequestOptions): Charge {
  const ofClient = clientHoldOf(options);
  const release = ofClient?.lend();
  if (ofClient && release) return { hold: ofClient, release };
  const hold = budget.hold().openRequest();
  return { hold, release: () => hold.release() };
}

/** Copies a request's params or arguments, which count against its tenant's budget for as long as it is open. */
export function takeParams(request: Request, given: unknown, subject: string, name: string): Params {
  const params = snapshot(given, subject, name);
  request.caller?.hold?.coverBytes(weigh(params));
  return params;
}

export function hookResult<T>(server: Connection['server'], hook: string, result: T): T {
  if (isRecord(result)) return result;
  throw server.error('INVALID_RESULT', `${hook} gave no result. It must return what \`next\` gives, or its own.`);
}

/** Checks a request's options. `meta` is copied, so that a later change by the caller has no effect. */
export function requestOptions(options: RequestOptions | undefined | null, rules = REQUEST_RULES): RequestOptions {
  if (options === undefined || options === null) return NO_OPTIONS;
  if (!(options instanceof OwnOptions))
    checkOptions(
      'This request',
      isPassedOn(options) ? { ...options, tenant: undefined } : options,
      rules,
      'INVALID_ARGUMENTS',
    );
  return options.meta ? { ...options, meta: snapshot(options.meta, 'The members', 'meta') } : options;
}
