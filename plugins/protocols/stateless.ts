import { AsyncLocalStorage } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import {
  type CallToolRequest,
  Client,
  type CompleteRequest,
  type GetPromptRequest,
  type JSONRPCResponse,
  LOG_LEVEL_META_KEY,
  ProtocolError,
  type ReadResourceRequest,
  type RequestOptions,
  SdkError,
  SdkErrorCode,
  SERVER_INFO_META_KEY,
  type Tool,
} from '@modelcontextprotocol/client';
import type { CreateMessageRequest, ElicitRequest } from '@modelcontextprotocol/sdk/types.js';
import { messageOf, PatchbayError } from '../../src/contracts/errors.js';
import type { ElicitationHandler } from '../../src/contracts/handlers.js';
import type { Reply, Session, SessionContext, SessionRequest } from '../../src/contracts/session.js';
import { isRecord } from '../../src/support/json.js';
import { quoted } from '../../src/support/text.js';
import { PACKAGE_INFO } from '../../src/support/version.js';
import { ignore, LONGEST_TIMER_MS, untilAborted } from '../../src/support/waiting.js';
import { fromErrorResponse, outcomeUnknown, rpcCodeOf } from './failures.js';
import { headerDeclarationFault } from './header-declarations.js';
import { Listener } from './listener.js';
import { unguessableId } from './pending-requests.js';
import { ReadCache } from './read-cache.js';
import { answersFor } from './server-requests.js';
import type { Wire } from './wire.js';

const VERSION = '2026-07-28';
const HEADER_MISMATCH = -32020;

type AskingOptions = RequestOptions & { readonly onElicitation?: ElicitationHandler };
const askingCall = new AsyncLocalStorage<ElicitationHandler | undefined>();

class StatelessClient extends Client {
  /** The `_meta` that every request carries. A server sends logs only to requests that name a level. */
  override _outboundMetaEnvelope(): Readonly<Record<string, unknown>> | undefined {
    const envelope = super._outboundMetaEnvelope();
    return this.getServerCapabilities()?.logging ? { ...envelope, [LOG_LEVEL_META_KEY]: 'debug' } : envelope;
  }

  /** The client refuses a result with no `resultType`, though the server has done the work. It is taken as complete. */
  protected override _onresponse(response: JSONRPCResponse): void {
    super._onresponse(
      'result' in response ? { ...response, result: { resultType: 'complete', ...response.result } } : response,
    );
  }

  /** Lets the elicitation handler find the call whose result asked the question. */
  protected override _resolveNonCompleteResult: Client['_resolveNonCompleteResult'] = async (decoded, flow) => {
    // Also with no handler, since a pooled socket may still carry the context of the call that opened it.
    const handler = (flow.options as AskingOptions | undefined)?.onElicitation;
    const result = await askingCall.run(handler, () => super._resolveNonCompleteResult(decoded, flow));
    // A read that depends on answers must not be cached, and the client would cache it.
    return isRecord(result) && 'ttlMs' in result ? { ...result, ttlMs: 0 } : result;
  };
}

/** MCP 2026-07-28, on the 2.x client. */
export async function openSession(wire: Wire, context: SessionContext): Promise<Session> {
  const { capabilities, elicit, sample, listRoots } = answersFor(context, () => askingCall.getStore());
  const reads = new ReadCache(wire);
  const client = new StatelessClient(PACKAGE_INFO, {
    responseCacheStore: reads,
    capabilities: capabilities as NonNullable<ConstructorParameters<typeof Client>[1]>['capabilities'],
    versionNegotiation: { mode: { pin: VERSION } },
    logger: { warn: (message: unknown) => context.transport.logger.warn(String(message)) },
  });
  // The client counts from 0, and has no option for it.
  Object.assign(client, { _requestMessageId: unguessableId() });
  // The two SDKs declare the same wire shapes with slightly different types.
  if (elicit) {
    client.setRequestHandler('elicitation/create', ({ params }, { mcpReq }) => {
      // Handlers see the same fields in both eras, though this one has no use for the id.
      const implied = params.mode === 'url' ? { elicitationId: randomUUID() } : { mode: 'form' };
      return elicit({ ...implied, ...params } as ElicitRequest['params'], mcpReq.signal);
    });
  }
  if (sample) {
    client.setRequestHandler('sampling/createMessage', ({ params }, { mcpReq }) =>
      sample(params as CreateMessageRequest['params'], mcpReq.signal),
    );
  }
  if (listRoots) client.setRequestHandler('roots/list', (_, { mcpReq }) => listRoots(mcpReq.signal));

  await client.connect(wire.attach(), { timeout: LONGEST_TIMER_MS }).catch((error: unknown) => {
    throw error instanceof Error && error.cause instanceof PatchbayError ? error.cause : error;
  });
  return new StatelessSession(client, wire, context, reads);
}

class StatelessSession implements Session {
  readonly profile: Session['profile'];
  readonly #client: StatelessClient;
  readonly #wire: Wire;
  readonly #context: SessionContext;
  readonly #listener: Listener;
  #lastId = unguessableId();

  constructor(client: StatelessClient, wire: Wire, context: SessionContext, reads: ReadCache) {
    this.#client = client;
    this.#wire = wire;
    this.#context = context;
    this.#listener = new Listener(client, context, () => reads.clear());
    this.profile = {
      protocolVersion: VERSION,
      capabilities: client.getServerCapabilities() ?? {},
      instructions: client.getInstructions(),
      description: client.getServerVersion()?.description,
    };
  }

  request(request: SessionRequest): Reply {
    const { method, params, tool } = request;
    const client = this.#client;
    switch (method) {
      case 'tools/call': {
        // The definition tells the client which arguments go into headers. The host checks the output itself.
        const toolDefinition = tool && ({ name: tool.name, inputSchema: tool.inputSchema } as Tool);
        return this.#run(request, (options) =>
          client.callTool(params as CallToolRequest['params'], { ...options, toolDefinition }),
        );
      }
      case 'prompts/get':
        return this.#run(request, (options) => client.getPrompt(params as GetPromptRequest['params'], options));
      case 'resources/read':
        return this.#run(request, (options) => client.readResource(params as ReadResourceRequest['params'], options));
      case 'completion/complete':
        return this.#run(request, (options) => client.complete(params as CompleteRequest['params'], options));
      case 'resources/subscribe':
      case 'resources/unsubscribe':
        return this.#run(request, () => this.#listener.watch(String(params?.uri), method === 'resources/subscribe'));
      default:
        return this.#plain(request);
    }
  }

  close(): Promise<void> {
    this.#listener.stop();
    return this.#wire.close();
  }

  /** A request that the client may have to repeat with the answers to the server's questions. */
  #run({ onProgress, onElicitation }: SessionRequest, send: (options: AskingOptions) => Promise<unknown>): Reply {
    const cancellation = new AbortController();
    const { signal } = cancellation;
    const onprogress: RequestOptions['onprogress'] = (progress) => {
      // The client reports each round of questions as progress, which the server never sent.
      if (!progress.message?.startsWith('Fulfilling input required by')) onProgress?.(progress);
    };
    let reject: (reason: unknown) => void = ignore;
    const result = new Promise((resolve, fail) => {
      reject = fail;
      send({ signal, onprogress, onElicitation, timeout: LONGEST_TIMER_MS }).then(
        (answer) => resolve(unsigned(answer)),
        (error: unknown) => fail(this.#translate(error)),
      );
    });
    return {
      result,
      cancel(reason) {
        reject(reason);
        cancellation.abort(reason.code === 'TIMEOUT' ? 'Timed out' : 'Cancelled');
      },
    };
  }

  /** A list. It waits until changes are being listened for, so that none falls between. */
  #plain(request: SessionRequest): Reply {
    return this.#run(request, async ({ signal }) => {
      await untilAborted(this.#listener.opened, signal);
      const params = { ...request.params, _meta: this.#client._outboundMetaEnvelope() };
      const reply = this.#wire.pending.start(`patchbay-${++this.#lastId}`, { ...request, params });
      signal?.addEventListener('abort', () => reply.cancel(new PatchbayError('ABORTED', 'Cancelled.')));
      const result = await reply.result;
      return request.method === 'tools/list' && this.#wire.isHttp ? this.#withoutBadHeaders(result) : result;
    });
  }

  #withoutBadHeaders(page: unknown): unknown {
    if (!isRecord(page) || !Array.isArray(page.tools)) return page;
    const tools = page.tools.filter((tool: unknown) => {
      if (!isRecord(tool)) return true;
      const fault = headerDeclarationFault(tool.inputSchema);
      if (fault) this.#context.transport.logger.warn(`The tool ${quoted(String(tool.name))} is left out: ${fault}.`);
      return !fault;
    });
    return { ...page, tools };
  }

  #translate(error: unknown): PatchbayError {
    if (error instanceof PatchbayError) return error;
    if (error instanceof ProtocolError) {
      const failure = fromErrorResponse(error);
      if (rpcCodeOf(failure) === HEADER_MISMATCH) this.#context.events.listChanged('tools');
      return failure;
    }
    const code = error instanceof SdkError ? error.code : undefined;
    if (code === SdkErrorCode.ConnectionClosed || this.#wire.endReason)
      return outcomeUnknown(this.#wire.endReason ?? error);
    const isInvalid = code === SdkErrorCode.InvalidResult || code === SdkErrorCode.UnsupportedResultType;
    return new PatchbayError(isInvalid ? 'INVALID_RESULT' : 'SERVER_ERROR', messageOf(error), { cause: error });
  }
}

/** Without the server's name, which this era adds to every result, so that results are the same in both eras. */
function unsigned(result: unknown): unknown {
  if (!isRecord(result) || !isRecord(result._meta)) return result;
  const { _meta: signed, ...body } = result;
  const { [SERVER_INFO_META_KEY]: _signature, ...meta } = signed;
  return Object.keys(meta).length > 0 ? { ...body, _meta: meta } : body;
}
