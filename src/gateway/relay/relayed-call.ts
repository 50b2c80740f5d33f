import type { CreateMessageResult, ElicitResult, Progress, Root } from '@modelcontextprotocol/sdk/types.js';
import type { ServerLog } from '../../contracts/events.js';
import type { HandlerContext, ServerRequestHandlers } from '../../contracts/handlers.js';
import { LOG_LEVELS } from '../../contracts/protocol.js';
import { withBigInts } from '../../support/json/exact-json.js';
import { type TranslatedCallOptions, TRANSLATOR } from '../../support/mcp/translator.js';
import type { Exchange } from '../session/exchange.js';
import { InputRequests } from './input-requests.js';
import type { Fields, RpcNotification } from '../session/json-rpc.js';
import { endToEndMeta, metaOf } from '../session/meta.js';

/** Has a client answer a server's request. */
export type Ask = (request: RpcNotification, asker: HandlerContext) => Promise<Fields>;

/** One request on its way to a server, and the way back for progress, logs and the server's own requests. */
export class RelayedCall {
  /** The latest one: a stateless client repeats its request with each round of answers. */
  exchange: Exchange;
  /** A task changes how its client is asked. */
  ask: Ask = (request, { key, signal }) => {
    const { isStateless, session, writer } = this.exchange;
    return isStateless ? this.inputRequests.add(request, key, signal) : session.ask(request, signal, writer);
  };
  #inputRequests: InputRequests | undefined;

  constructor(readonly origin: Exchange) {
    this.exchange = origin;
  }

  /** What the server has asked a stateless client, which cannot be sent a request. */
  get inputRequests(): InputRequests {
    this.#inputRequests ??= new InputRequests();
    return this.#inputRequests;
  }

  get options(): TranslatedCallOptions {
    const { signal, params, session, state, capabilities, logLevel, isStateless } = this.origin;
    const { onElicitation, onSampling, roots } = handlersThat((...asked) => this.ask(...asked), isStateless);
    return {
      signal,
      context: session.context,
      capabilities,
      bigIntegers: true,
      meta: endToEndMeta(params),
      logLevel,
      onElicitation,
      onSampling,
      roots,
      onProgress: (progress) => this.#report(progress),
      onLog: (log) => this.#log(log),
      onNotification: (notification) => this.exchange.notify(withBigInts(notification)),
      onElicitationComplete: isStateless ? undefined : session.announceCompletion,
      [TRANSLATOR]: state.uris,
    };
  }

  #report(progress: Progress): void {
    const { exchange } = this;
    const { progressToken } = metaOf(exchange.params);
    if (progressToken === undefined) return;
    exchange.notify(
      { method: 'notifications/progress', params: { ...withBigInts(progress), progressToken } },
      exchange,
    );
  }

  #log(log: ServerLog): void {
    const { exchange } = this;
    const { isStateless, logLevel, session } = exchange;
    // A stateless client gets logs only if it asks for them.
    if (isStateless ? logLevel === undefined : session.hearsAllLogs) return;
    const notification = logNotification(log, logLevel);
    if (notification) exchange.notify(notification);
  }
}

/** A manager's or a request's handlers, which put each of a server's requests to a client of that era. */
export function handlersThat(ask: Ask, isStateless: boolean): ServerRequestHandlers {
  const pass = <Answer>(method: string, given: Fields, asker: HandlerContext): Promise<Answer> => {
    // Only the handshake era has ids for elicitations. No task is offered to the server.
    const { elicitationId, task: _task, ...rest } = given;
    const params = { ...rest, ...(!isStateless && { elicitationId }), _meta: endToEndMeta(given) };
    return ask({ method, params }, asker) as Promise<Answer>;
  };
  return {
    onElicitation: (params, asker) => pass<ElicitResult>('elicitation/create', params, asker),
    onSampling: (params, asker) => pass<CreateMessageResult>('sampling/createMessage', params, asker),
    roots: async (asker) => (await pass<{ roots?: Root[] }>('roots/list', {}, asker)).roots ?? [],
  };
}

/** `undefined` for a log below the level `least`. */
export function logNotification(log: ServerLog, least: ServerLog['level'] | undefined): RpcNotification | undefined {
  const { level, logger, data } = withBigInts(log);
  if (least !== undefined && LOG_LEVELS.indexOf(level) < LOG_LEVELS.indexOf(least)) return undefined;
  return { method: 'notifications/message', params: { level, logger, data: data ?? null } };
}
