import type {
  CompleteRequest,
  CompleteResult,
  GetPromptResult,
  ReadResourceResult,
  Result,
} from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable } from 'inversify';
import type { RequestOptions } from '../contracts/calls.js';
import { PatchbayError } from '../contracts/errors.js';
import { INVALID_PARAMS, RESOURCE_NOT_FOUND } from '../contracts/protocol.js';
import { rpcErrorOf } from '../protocol/failures.js';
import type { Params, Request } from '../protocol/request.js';
import { isRecord } from '../support/json/json.js';
import type { REQUEST_RULES } from '../support/options/tables.js';
import { suggestionFor } from '../support/text/suggest.js';
import { quoted } from '../support/text/text.js';
import { Pipeline, type RoutedServer, takeParams } from './pipeline.js';
import { RESULT_SHAPES } from './results.js';

/** `sendOther` refuses these, since it would bypass the validation, confirmation or state that they need. */
const RESERVED_METHODS =
  /^(initialize$|server\/|tools\/|tasks\/|subscriptions\/|notifications\/|resources\/(un)?subscribe$)/;

/** The server that a request goes to. For a prompt, also that server's own name for it. */
export interface RequestRoute {
  readonly target: RoutedServer;
  readonly originalName?: string;
}

/** Routes a request. It may wait for servers' lists, and the request's signal ends that wait. */
export type FindRoute<Route = RequestRoute> = (request: Request) => Route | Promise<Route>;

type PromptRoute = Required<RequestRoute>;
type Options = RequestOptions | undefined;
type OptionRules = typeof REQUEST_RULES;

/** Sends the routed request with these params through the interceptors, and checks the result. */
export type Send = <T>(params: Params) => Promise<T>;

/** Every request other than a tool call. Like a call, each makes its `Request` first, and is routed inside it. */
@injectable()
export class Requests {
  constructor(@inject(Pipeline) readonly pipeline: Pipeline) {}

  /** Checks the options, copies the params and routes the request. `work` gets the route and the copy. */
  run<Route extends RequestRoute, T>(
    { method, params, options, rules }: { method: string; params?: unknown; options: Options; rules?: OptionRules },
    findRoute: FindRoute<Route>,
    work: (route: Route, params: Params, send: Send) => Promise<T>,
  ): Promise<T> {
    const routeAndWork = async (request: Request): Promise<T> => {
      const copy = takeParams(request, params, 'The params', method);
      const found = findRoute(request);
      // A known route is bound in the same turn, so that removing its server at once still cancels the request.
      const route = found instanceof Promise ? await found : found;
      this.pipeline.bind(request, route.target);
      return work(route, copy, (sent) => this.#send(request, route.target, sent));
    };
    return this.pipeline.run(method, options, routeAndWork, rules);
  }

  readResource(uri: string, options: Options, findRoute: FindRoute, rules?: OptionRules): Promise<ReadResourceResult> {
    const read = { method: 'resources/read', params: { uri }, options, rules };
    return this.run(read, findRoute, ({ target }, params, send) => orNotFound(target, send(params)));
  }

  getPrompt(args: object | undefined, options: Options, findRoute: FindRoute<PromptRoute>): Promise<GetPromptResult> {
    const get = { method: 'prompts/get', params: args, options };
    return this.run(get, findRoute, async ({ target: { connection }, originalName: name }, given, send) => {
      const { server } = connection;
      const { items, refused } = (await connection.awaitItem('prompts', name)).list('prompts');
      const prompt = items.get(name);
      if (!prompt && refused.get(name)?.code === 'LOCK_MISMATCH') throw refused.get(name);
      if (!prompt)
        throw server.error('NOT_FOUND', `It has no prompt ${quoted(name)}.${suggestionFor(name, items.keys())}`);
      const missing = prompt.arguments?.filter((argument) => argument.required && given[argument.name] === undefined);
      const names = missing?.map((argument) => quoted(argument.name)).join(', ');
      if (names) throw server.error('INVALID_ARGUMENTS', `The prompt ${quoted(name)} needs ${names}.`);
      return send({ name, arguments: given });
    });
  }

  /** A server that offers no completions is not asked, and the result is empty. */
  async complete(params: CompleteRequest['params'], options: Options, findRoute: FindRoute): Promise<CompleteResult> {
    if (!isRecord(params?.ref)) throw new PatchbayError('INVALID_ARGUMENTS', 'A completion needs a "ref".');
    const completion = { method: 'completion/complete', params, options };
    return this.run(completion, findRoute, async ({ target: { connection }, originalName }, copy, send) => {
      await connection.ensureListed();
      if (!connection.catalogue.serverInfo?.capabilities.completions) return { completion: { values: [] } };
      return send(
        originalName === undefined ? copy : { ...copy, ref: { ...(copy.ref as Params), name: originalName } },
      );
    });
  }

  /** For a method that the protocol's core does not have, such as an extension's. It is sent once at most. */
  async sendOther(method: string, params: unknown, options: Options, findRoute: FindRoute): Promise<Result> {
    if (typeof method !== 'string' || RESERVED_METHODS.test(method)) {
      throw new PatchbayError('INVALID_ARGUMENTS', `${quoted(String(method))} cannot be sent as a plain request.`);
    }
    return this.run({ method, params, options }, findRoute, ({ target }, copy, send) => {
      const { server } = target.connection;
      if (method === 'logging/setLevel' && server.isShared && copy.level !== 'debug') {
        throw server.error(
          'DENIED',
          'It is shared, so a log level above "debug" would hide the logs of other tenants.',
        );
      }
      return send(copy);
    });
  }

  #send<T>(request: Request, target: RoutedServer, params: Params): Promise<T> {
    const { connection } = target;
    const isValid = RESULT_SHAPES.get(request.method);
    const meta = request.caller?.options.meta;
    request.params = meta ? { ...params, _meta: { ...(params._meta as Params), ...meta } } : params;
    return this.pipeline.intercept(request, target, async (attempt) => {
      // Reads, prompts and completions are safe to repeat. An unknown method may not be.
      const result = await connection.send(attempt, isValid ? 'freely' : 'if-undelivered');
      if (isRecord(result) && (isValid?.(result) ?? true)) return result as T;
      throw connection.server.error('INVALID_RESULT', `Its answer to ${request.method} is malformed.`);
    });
  }
}

/** Servers report a missing resource with either of two codes. Both become `NOT_FOUND`. */
export function orNotFound(target: RoutedServer, reading: Promise<ReadResourceResult>): Promise<ReadResourceResult> {
  return reading.catch((error: unknown) => {
    const code = rpcErrorOf(error)?.code;
    const isMissing = code === RESOURCE_NOT_FOUND || code === INVALID_PARAMS;
    throw isMissing ? target.connection.server.recode(error as PatchbayError, 'NOT_FOUND') : error;
  });
}
