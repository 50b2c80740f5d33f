import type { CallToolResult, Result, Tool } from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable, multiInject } from 'inversify';
import type { Connection } from '../connection/connection.js';
import type { Interceptor, RequestOptions } from '../contracts/calls.js';
import type { RegisteredTool } from '../contracts/events.js';
import { INTERNAL_TOKENS, TOKENS } from '../contracts/tokens.js';
import { currentScope } from '../protocol/caller.js';
import { type Params, Request } from '../protocol/request.js';
import { copyJson, isRecord } from '../support/json/json.js';
import { REQUEST_RULES } from '../support/options/tables.js';
import { requestOptions } from './options.js';

/** A server, as one manager reaches it. Tenants may share the connection, and each has a target of its own. */
export interface RoutedServer {
  readonly connection: Connection;
  /** Aborts, with a `CLOSED` error, when the server leaves the manager. */
  readonly removed?: AbortSignal;
  /** A definition under the name that the manager gives it. */
  registered(definition: Tool): RegisteredTool;
  /** Hears each result that a tool of this server gives a caller. */
  onResult?(result: CallToolResult): void;
}

/** The steps that every caller's request takes: it is made here, bound to a server, and put to the interceptors. */
@injectable()
export class Pipeline {
  readonly #tenant: string | undefined;
  readonly #bigIntegers: boolean;
  readonly #interceptors: readonly Interceptor[];
  #underWay = 0;
  #lastEndedAt = 0;

  constructor(
    @inject(INTERNAL_TOKENS.Tenant) tenant: string | undefined,
    @inject(INTERNAL_TOKENS.BigIntegers) bigIntegers: boolean,
    @multiInject(TOKENS.Interceptor) interceptors: readonly Interceptor[],
  ) {
    this.#tenant = tenant;
    this.#bigIntegers = bigIntegers;
    this.#interceptors = interceptors;
  }

  /** Whether the manager gives a `bigint` by default. */
  get bigIntegers(): boolean {
    return this.#bigIntegers;
  }

  /** When the last request ended, by `performance.now()`; `undefined` while one is under way. */
  get idleSince(): number | undefined {
    return this.#underWay > 0 ? undefined : this.#lastEndedAt;
  }

  /** Makes a caller's request, and has `work` take it on. An abort rejects at once, whatever `work` waits for. */
  async run<T>(
    method: string,
    given: RequestOptions | undefined,
    work: (request: Request) => Promise<T>,
    rules = REQUEST_RULES,
  ): Promise<T> {
    const tenant = this.#tenant;
    const bigIntegers = this.#bigIntegers;
    const options = requestOptions(given, rules);
    const wantsBigIntegers = options.bigIntegers ?? bigIntegers;
    const request = new Request(method, undefined, { tenant, options, scope: currentScope(), wantsBigIntegers });
    request.cancelOn(options.signal);
    this.#underWay++;
    try {
      return await request.run(work);
    } finally {
      if (--this.#underWay === 0) this.#lastEndedAt = performance.now();
    }
  }

  /** From here on the request's errors name the server, and the server's removal ends it. */
  bind(request: Request, { connection, removed }: RoutedServer): void {
    request.server = connection.server;
    request.cancelOn(removed, true);
    request.throwIfCancelled();
  }

  /** Passes a request through the interceptors to `send`, which gives the checked result. */
  intercept<T>(request: Request, { connection }: RoutedServer, send: (request: Request) => Promise<T>): Promise<T> {
    if (this.#interceptors.length === 0) return send(request);
    const { method, caller, signal } = request;
    const { server } = connection;
    const shown = { method, server: server.name, tenant: caller?.tenant, context: caller?.options.context, signal };
    const pass = async (index: number): Promise<Result> => {
      request.throwIfCancelled();
      const interceptor = this.#interceptors[index];
      // A fork, so that a timeout reaches the interceptors, which may try again.
      if (!interceptor) return (await request.fork().run(send, request)) as Result;
      const params: Params = copyJson(request.params ?? {});
      const result = await interceptor({ ...shown, params }, () => pass(index + 1));
      if (isRecord(result)) return result;
      throw server.error(
        'INVALID_RESULT',
        'An interceptor gave no result. It must return what `next` gives, or its own.',
      );
    };
    return pass(0) as Promise<T>;
  }
}
