import type { CreateMessageResult, ElicitResult, Progress, Root } from '@modelcontextprotocol/sdk/types.js';
import type { RequestOptions } from '../../contracts/calls.js';
import type { ServerLog } from '../../contracts/events.js';
import type { HandlerContext, ServerRequestHandlers } from '../../contracts/handlers.js';
import type { McpProvider } from '../../contracts/mcp-provider.js';
import { INTERNAL_ERROR, LOG_LEVELS, SUBSCRIPTION_KEY } from '../../contracts/protocol.js';
import type { ToolReference } from '../../contracts/tool-provider.js';
import type { Fields, RpcNotification } from '../../rpc/messages.js';
import { RpcError } from '../../rpc/rpc-error.js';
import type { Hold } from '../../support/budget/hold.js';
import { withBigInts } from '../../support/json/exact-json.js';
import { CLIENT_HOLD, GATEWAY_CLIENT, listsAlike, OwnOptions } from '../../support/mcp/internals.js';
import { TRANSLATOR, type TranslatedCallOptions, type Translator } from '../../support/mcp/translator.js';
import type { Exchange } from '../session/exchange.js';
import { endToEndMeta, metaOf, withMeta } from '../session/meta.js';
import { requestFor } from './content-versions.js';

/** Gets a client's response to a server's elicitation, sampling or roots request. */
interface ClientRequester {
  requestClient(request: RpcNotification, context: HandlerContext): Promise<Fields>;
}

/** The part of `GatewayState` that a call uses. */
export interface CallSource {
  readonly provider: McpProvider;
  readonly uris: Translator;
  readonly context?: object;
}

type Writable<Fields> = { -readonly [Name in keyof Fields]: Fields[Name] };

/** A class, so that the manager does not check them again for each call. */
const RelayOptions = class extends OwnOptions {} as new () => Writable<TranslatedCallOptions> & {
  [GATEWAY_CLIENT]?: object;
  [CLIENT_HOLD]?: Hold;
};

/** One request on its way to a server, and the way back for progress, logs and the server's own requests. */
export class RelayedCall implements ClientRequester {
  /** The client's latest request. It differs from `origin` once a suspended call has been resumed. */
  exchange: Exchange;
  /** Set when the call becomes a task, which has its own way to reach the client. */
  task: ClientRequester | undefined;
  /** The tool that is called, or else the server that is asked. A call with neither may use any tool, as a program does. */
  tool: ToolReference | undefined;
  server: string | undefined;
  /** What the call takes of the budget. */
  hold: Hold;

  constructor(
    readonly origin: Exchange,
    private readonly source: CallSource,
  ) {
    this.exchange = origin;
    this.hold = origin.hold;
  }

  get provider(): McpProvider {
    return this.source.provider;
  }

  /** The version that `initialize` agreed on, unless this request is stateless. */
  get handshakeVersion(): string | undefined {
    const { era, session } = this.origin;
    return era.pushTarget(session)?.protocolVersion;
  }

  /** Whether the session's latest request still has what this call uses in its toolset. */
  get isShownToSession(): boolean {
    return this.isShownBy(this.origin.session.provider ?? this.provider);
  }

  get options(): TranslatedCallOptions {
    const { signal, params, era, session, settings } = this.origin;
    const { onElicitation, onSampling, roots } = forwardingHandlers(this);
    const options = new RelayOptions();
    options.signal = signal;
    options.context = this.source.context ?? session.context;
    options.capabilities = settings.capabilities;
    options.bigIntegers = true;
    options.meta = endToEndMeta(params);
    options.logLevel = settings.logLevel;
    options.onElicitation = onElicitation;
    options.onSampling = onSampling;
    options.roots = roots;
    options.onProgress = (progress) => this.#forwardProgress(progress);
    options.onLog = (log) => this.#forwardLog(log);
    options.onNotification = ({ method, params }) =>
      this.#notify({ method, params: this.#withClientsId(withBigInts(params)) });
    options.onElicitationComplete = era.pushTarget(session)?.notifyElicitationComplete;
    options[TRANSLATOR] = this.source.uris;
    options[GATEWAY_CLIENT] = session.context;
    options[CLIENT_HOLD] = this.hold;
    return options;
  }

  /** Sends an extension's request on to a server. */
  async send(server: string, params: Fields, options?: RequestOptions): Promise<Fields> {
    this.server = server;
    const answer = await this.provider.request(server, this.origin.method, params, { ...this.options, ...options });
    return this.#withClientsId(answer);
  }

  isShownBy(provider: McpProvider): boolean {
    if (listsAlike(provider, this.provider)) return true;
    if (this.server !== undefined) return provider.servers({ server: this.server }).length > 0;
    const toolsOf = (holder: McpProvider): ToolReference[] =>
      (['model', 'app'] as const).flatMap((audience) => holder.tools({ server: this.tool?.server, audience }));
    const idOf = ({ server, originalName }: ToolReference): string => JSON.stringify([server, originalName]);
    const shown = new Set(toolsOf(provider).map(idOf));
    return (this.tool ? [this.tool] : toolsOf(this.provider)).every((tool) => shown.has(idOf(tool)));
  }

  async requestClient(given: RpcNotification, context: HandlerContext): Promise<Fields> {
    const { session, writer } = this.exchange;
    const request = requestFor(this.handshakeVersion, given);
    this.#assertShown();
    const response = await (this.task?.requestClient(request, context) ??
      session.request(request, context.signal, writer));
    this.#assertShown();
    return response;
  }

  #assertShown(): void {
    if (!this.isShownToSession) throw new RpcError(INTERNAL_ERROR, 'The client may no longer make this call.');
  }

  /** A server names a subscription by the id of the request that opened it, which is the gateway's own. */
  #withClientsId(fields: Fields): Fields {
    return SUBSCRIPTION_KEY in metaOf(fields) ? withMeta(fields, { [SUBSCRIPTION_KEY]: this.exchange.id }) : fields;
  }

  #notify(notification: RpcNotification, key?: unknown): void {
    if (this.isShownToSession) this.exchange.notify(notification, key);
  }

  #forwardProgress(progress: Progress): void {
    const { exchange } = this;
    const { progressToken } = metaOf(exchange.params);
    if (progressToken === undefined) return;
    const params = { ...withBigInts(progress), progressToken };
    this.#notify({ method: 'notifications/progress', params }, exchange);
  }

  #forwardLog(log: ServerLog): void {
    const { forwardsLogs, logLevel } = this.exchange.settings;
    const notification = forwardsLogs && logNotification(log, logLevel);
    if (notification) this.#notify(notification);
  }
}

/** Handlers, for a manager or a single request, that forward each of a server's requests to a client. */
export function forwardingHandlers(client: ClientRequester): ServerRequestHandlers {
  return {
    onElicitation: (params, context) => forward<ElicitResult>(client, 'elicitation/create', params, context),
    onSampling: (params, context) => forward<CreateMessageResult>(client, 'sampling/createMessage', params, context),
    roots: async (context) => (await forward<{ roots?: Root[] }>(client, 'roots/list', {}, context)).roots ?? [],
  };
}

function forward<T>(client: ClientRequester, method: string, given: Fields, context: HandlerContext): Promise<T> {
  // The gateway does not relay tasks that a server asks its client to run.
  const { task: _task, ...params } = given;
  return client.requestClient({ method, params: { ...params, _meta: endToEndMeta(given) } }, context) as Promise<T>;
}

/** Returns `undefined` for a log below `minLevel`. */
export function logNotification(log: ServerLog, minLevel: ServerLog['level'] | undefined): RpcNotification | undefined {
  if (minLevel !== undefined && LOG_LEVELS.indexOf(log.level) < LOG_LEVELS.indexOf(minLevel)) return undefined;
  const { level, logger, data } = withBigInts(log);
  return { method: 'notifications/message', params: { level, logger, data: data ?? null } };
}
