import type { RequestOptions } from '../contracts/calls.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import {
  CAPABILITIES_KEY,
  CLIENT_INFO_KEY,
  INTERNAL_ERROR,
  LOG_LEVEL_KEY,
  MAX_INPUT_ROUNDS,
  SERVER_INFO_KEY,
  TASKS_EXTENSION,
  UNSUPPORTED_VERSION,
  FIRST_STATELESS_VERSION as VERSION,
  VERSION_KEY,
} from '../contracts/protocol.js';
import { delay, untilAborted } from '../support/async/waiting.js';
import { isRecord } from '../support/json/json.js';
import { HEADER_SCHEMA } from '../support/mcp/internals.js';
import { PACKAGE_INFO } from '../support/mcp/package-info.js';
import { quoted } from '../support/text/text.js';
import { assertSomeVersionIsKnown, rpcErrorOf, versionsIn } from './failures.js';
import { paramHeaders, withoutBadHeaders } from './param-headers.js';
import { ReadCache } from './read-cache.js';
import { notNeeded, type Params, Request } from './request.js';
import { answer, capabilitiesOf, type HandlerScope, inputRequestsIn } from './server-requests.js';
import { readServerInfo, type ServerInfo, type Session, type SessionContext } from './session.js';
import { Subscriptions } from './subscriptions.js';
import { withoutMeta } from './task-state.js';
import type { Stamp, Wire } from './wire.js';

/** The wait before a retry, after an `input_required` result with no input requests. */
const RETRY_DELAY_MS = 250;

/** MCP 2026-07-28: each request carries the version and capabilities, and a server asks for input in a result. */
export async function openStateless(wire: Wire, context: SessionContext): Promise<Session> {
  const stamp = { meta: metaFor(context), ownsStream: wire.transport.hasPerRequestStream };
  const discover = (): Promise<unknown> =>
    context.steps.run({ name: 'server/discover' }, () =>
      wire.request(new Request('server/discover'), undefined, stamp),
    );
  const result = await discover()
    .catch((error: unknown) => {
      if (rpcErrorOf(error)?.code === UNSUPPORTED_VERSION && versionsIn(error).includes(VERSION)) return discover();
      throw error;
    })
    .catch((error: unknown) => {
      if ((rpcErrorOf(error)?.code ?? INTERNAL_ERROR) === INTERNAL_ERROR) throw error;
      const message = `It does not take protocol version ${VERSION}. ${messageOf(error)}`;
      throw new PatchbayError('SERVER_ERROR', message, { cause: (error as Error).cause });
    });
  const versions = offeredVersions(result);
  assertSomeVersionIsKnown(versions);
  if (!isRecord(result) || !versions.includes(VERSION)) {
    const message = `Its answer to server/discover does not offer protocol version ${VERSION}.`;
    throw new PatchbayError('INVALID_RESULT', message);
  }
  wire.transport.setProtocolVersion?.(VERSION);
  const implementation = (isRecord(result._meta) && result._meta[SERVER_INFO_KEY]) || result.serverInfo;
  return new StatelessSession(wire, context, readServerInfo(VERSION, result, implementation));
}

function offeredVersions(discovery: unknown): unknown[] {
  return isRecord(discovery) && Array.isArray(discovery.supportedVersions) ? discovery.supportedVersions : [];
}

/** The tasks extension is always declared, since the client follows tasks itself. */
function metaFor({ features, transport }: SessionContext, options?: RequestOptions, logLevel?: string): Params {
  const capabilities = capabilitiesOf(features, options);
  const extensions = { ...capabilities.extensions, [TASKS_EXTENSION]: {} };
  return {
    [VERSION_KEY]: VERSION,
    [CLIENT_INFO_KEY]: transport.clientInfo ?? PACKAGE_INFO,
    [CAPABILITIES_KEY]: { ...capabilities, ...(capabilities.roots && { roots: {} }), extensions },
    ...(logLevel && { [LOG_LEVEL_KEY]: logLevel }),
  };
}

class StatelessSession implements Session {
  readonly readCache: ReadCache;
  readonly subscriptions: Subscriptions;
  /** The `Stamp` of a request with no capabilities, handlers or log level of its own. */
  #plainStamp: Stamp;

  constructor(
    readonly wire: Wire,
    private readonly context: SessionContext,
    readonly serverInfo: ServerInfo,
  ) {
    this.#plainStamp = this.#stampFor({});
    // Over HTTP each request may carry another user's credentials, and a shared server has several tenants.
    const hasOneUser = !wire.transport.hasPerRequestStream && typeof context.config.headers !== 'function';
    this.readCache = new ReadCache(hasOneUser && !context.transport.isShared);
    const send = (request: Request): Promise<unknown> => wire.request(request, request.params, this.#plainStamp);
    const forgetReads = (): void => this.readCache.forget();
    this.subscriptions = new Subscriptions({ context, send, forgetReads }, serverInfo.capabilities);
  }

  request(request: Request): Promise<unknown> {
    switch (request.method) {
      case 'resources/subscribe':
      case 'resources/unsubscribe': {
        const isWatched = request.method === 'resources/subscribe';
        return untilAborted(this.subscriptions.watch(String(request.params?.uri), isWatched), request.signal);
      }
      case 'resources/read':
        return this.readCache.get(request) ?? this.#exchange(request, this.readCache.writerFor(request));
      default:
        return request.caller ? this.#exchange(request) : this.#list(request);
    }
  }

  rootsChanged(): void {
    this.#plainStamp = this.#stampFor({});
  }

  close(): Promise<void> {
    return this.wire.close();
  }

  /** Repeats a request with the input that the server asks for. `cache` gets a result that needed no input. */
  async #exchange(request: Request, cache?: (result: unknown) => void): Promise<unknown> {
    const stamp = this.#stampOf(request);
    for (let round = 0; ; round++) {
      const { params, continuation } = request;
      let result: unknown;
      try {
        result = await this.wire.request(request, continuation ? { ...params, ...continuation } : params, stamp);
      } catch (error) {
        const confirms = (discovery: unknown): boolean => offeredVersions(discovery).includes(VERSION);
        return this.wire.rethrow(error, request, { method: 'server/discover', stamp: this.#plainStamp, confirms });
      }
      if (!isRecord(result) || result.resultType !== 'input_required') {
        const complete = readResult(result);
        if (!continuation) cache?.(complete);
        return complete;
      }
      if (round === MAX_INPUT_ROUNDS) {
        throw new PatchbayError('SERVER_ERROR', `It still asks for input after ${MAX_INPUT_ROUNDS} rounds.`);
      }
      const next: Params = { inputResponses: undefined, requestState: result.requestState ?? undefined };
      request.continuation = next;
      const answering = (): Promise<Params | undefined> => answerAll(result, request, this.context);
      next.inputResponses = await (request.deadline?.pauseDuring(answering) ?? answering());
    }
  }

  /** A listing waits for the `subscriptions/listen` stream, so that no change is missed. */
  async #list(request: Request): Promise<unknown> {
    if (request.method.endsWith('/list')) await untilAborted(this.subscriptions.opened, request.signal);
    const page = readResult(await this.wire.request(request, request.params, this.#plainStamp));
    const hasHeaders = request.method === 'tools/list' && this.wire.transport.hasPerRequestStream;
    return hasHeaders ? withoutBadHeaders(page, this.context.transport.logger) : page;
  }

  #stampOf({ caller, tool, params }: Request): Stamp {
    const options = caller?.options ?? {};
    const { capabilities, onElicitation, onSampling, roots, logLevel } = options;
    const hasOwnStamp = capabilities || onElicitation || onSampling || roots || logLevel;
    const stamp = hasOwnStamp ? this.#stampFor(options) : this.#plainStamp;
    const definition = tool ?? (options as { [HEADER_SCHEMA]?: Request['tool'] })[HEADER_SCHEMA];
    const headers = definition && stamp.ownsStream ? paramHeaders(definition, params?.arguments) : undefined;
    return headers ? { ...stamp, headers } : stamp;
  }

  /** A server sends logs only to requests that name a level. */
  #stampFor(options: RequestOptions): Stamp {
    const { config } = this.context;
    const logLevel = this.serverInfo.capabilities.logging && (options.logLevel ?? config.logLevel ?? 'debug');
    const meta = metaFor(this.context, options, logLevel);
    return { meta, ownsStream: this.wire.transport.hasPerRequestStream };
  }
}

/** Removes what this era adds to a result. One with no `resultType` is complete, and a task is passed on as it is. */
export function readResult(result: unknown): unknown {
  if (!isRecord(result) || result.resultType === 'task') return result;
  const { resultType, ...body } = result;
  if ((resultType ?? 'complete') === 'complete') return withoutMeta(body, SERVER_INFO_KEY);
  throw new PatchbayError('INVALID_RESULT', `Its result is of the unknown type ${quoted(JSON.stringify(resultType))}.`);
}

/** Answers one round's input requests concurrently. If one fails, the others are aborted. */
async function answerAll(result: Params, request: Request, scope: HandlerScope): Promise<Params | undefined> {
  const inputRequests = [...inputRequestsIn(result)];
  if (inputRequests.length === 0) return delay(RETRY_DELAY_MS, request.signal).then(() => undefined);
  const round = new AbortController();
  const signal = AbortSignal.any([request.signal, round.signal]);
  try {
    const answers = inputRequests.map(async ([key, asked]) => [
      key,
      await answer(asked, request.caller, scope, signal),
    ]);
    return Object.fromEntries(await Promise.all(answers)) as Params;
  } catch (error) {
    round.abort(notNeeded());
    throw error;
  }
}
