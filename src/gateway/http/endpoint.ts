import type { IncomingMessage, ServerResponse } from 'node:http';
import {
  FIRST_STATELESS_VERSION,
  HANDSHAKE_VERSIONS,
  METHOD_NOT_FOUND,
  MISSING_CAPABILITY,
  UNSUPPORTED_VERSION,
} from '../../contracts/protocol.js';
import { isRecord } from '../../support/json/json.js';
import { onAbort } from '../../support/async/waiting.js';
import type { ClientSession } from '../session/client-session.js';
import type { Exchange } from '../session/exchange.js';
import { Refusal } from './access.js';
import { ResponseWriter, sendJson } from './response-writer.js';
import { type Body, checkAccept, checkParamHeaders, checkRoutingHeaders, readBody } from './request.js';
import type { GatewayState } from '../relay/gateway-state.js';
import {
  errorResponse,
  type Fields,
  idOf,
  INVALID_REQUEST,
  kindOf,
  RpcError,
  type RpcRequest,
  UnreadableMessage,
} from '../session/json-rpc.js';
import { checkEnvelope, isStatelessMessage } from '../session/meta.js';
import { notJsonRpc, receive } from '../eras/requests.js';
import { type SessionLimits, Sessions } from './sessions.js';
import { TenantTable } from './tenant-table.js';

export interface HttpLimits extends SessionLimits {
  /** By default, 16 MB. */
  readonly maxBodyBytes: number;
}

/** An HTTP request whose sender is known and allowed. */
export interface Visit {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  readonly tenant: string | undefined;
  /** The tenant's manager stays open until `work` has settled. */
  useState(work: (state: GatewayState) => Promise<void>): Promise<void>;
  createSession(): ClientSession;
}

const STATELESS_STATUSES = new Map<unknown, number>([
  [METHOD_NOT_FOUND, 404],
  [MISSING_CAPABILITY, 400],
  [UNSUPPORTED_VERSION, 400],
]);

/** Streamable HTTP: sessions for handshake-era clients, and single requests for stateless ones. */
export class HttpEndpoint {
  readonly #limits: HttpLimits;
  readonly #sessions: Sessions;
  readonly #listens = new TenantTable<true, ServerResponse>();

  constructor(limits: HttpLimits) {
    this.#limits = limits;
    this.#sessions = new Sessions(limits);
  }

  /** Resolves when the response is over. */
  async serve(visit: Visit): Promise<void> {
    const { request, response } = visit;
    if (request.method === 'GET') return this.#inSession(visit, (session) => this.#openStream(visit, session));
    if (request.method === 'DELETE') return this.#inSession(visit, (session) => endSession(session, response));
    if (request.method !== 'POST') throw new Refusal(405, 'The MCP endpoint takes POST, GET and DELETE.');
    const body = await readBody(request, this.#limits.maxBodyBytes);
    try {
      await this.#post(visit, body);
    } catch (error) {
      if (!(error instanceof RpcError)) throw error;
      refuse(response, error, body.value instanceof UnreadableMessage ? body.value.id : idOf(body.value));
    }
  }

  #post(visit: Visit, body: Body): Promise<void> {
    const { value } = body;
    if (value instanceof UnreadableMessage) throw value;
    const messages = (Array.isArray(value) ? value : [value]) as RpcRequest[];
    const [first] = messages;
    if (!first || messages.some((message) => kindOf(message) === 'invalid')) throw notJsonRpc();
    const version = String(visit.request.headers['mcp-protocol-version'] ?? '');
    const hasStatelessHeader = /^\d{4}-/.test(version) && version >= FIRST_STATELESS_VERSION;
    if (hasStatelessHeader || messages.some(isStatelessMessage)) {
      if (Array.isArray(value)) throw new RpcError(INVALID_REQUEST, 'The stateless protocol has no batches.');
      return this.#postStateless(visit, first, body.bytes);
    }
    checkAccept(visit.request.headers, ['application/json', 'text/event-stream']);
    const post = (session: ClientSession): Promise<void> =>
      visit.useState((state) => postInSession(session, state, visit.response, body));
    if (first.method !== 'initialize') return this.#inSession(visit, post);
    if (messages.length > 1 || kindOf(first) !== 'request' || typeof first.params?.protocolVersion !== 'string')
      throw new RpcError(INVALID_REQUEST, 'Send initialize alone, as a request that names a protocolVersion.');
    const id = this.#sessions.add(visit.createSession());
    visit.response.setHeader('mcp-session-id', id);
    return this.#sessions.use(visit.tenant, id, post);
  }

  #inSession({ request, tenant }: Visit, work: (session: ClientSession) => Promise<void>): Promise<void> {
    const { 'mcp-session-id': id, 'mcp-protocol-version': version } = request.headers;
    if (id === undefined)
      throw new Refusal(400, 'Send an initialize request first, and then its Mcp-Session-Id with each request.');
    if (version !== undefined && !HANDSHAKE_VERSIONS.includes(String(version)))
      throw new Refusal(400, `The protocol version must be one of ${HANDSHAKE_VERSIONS.join(', ')}.`);
    return this.#sessions.use(tenant, String(id), work);
  }

  /** A newer stream takes the place of an older one, whose client may have gone without a word. */
  #openStream(visit: Visit, session: ClientSession): Promise<void> {
    const { request, response } = visit;
    checkAccept(request.headers, ['text/event-stream']);
    return visit.useState(async (state) => {
      const writer = new ResponseWriter(response);
      if (session.writer instanceof ResponseWriter) session.writer.end();
      session.writer = writer;
      session.toolboxOn(state, false);
      const watches = [state.closed, session.ended].map((signal) => onAbort(signal, () => writer.end()));
      await closeOf(response);
      for (const stop of watches) stop();
    });
  }

  async #postStateless(visit: Visit, message: RpcRequest, bytes: number): Promise<void> {
    const { request, response, tenant } = visit;
    if (kindOf(message) !== 'request') return void response.writeHead(202).end();
    if (isStatelessMessage(message)) checkRoutingHeaders(request.headers, message);
    checkEnvelope(message.params);
    if (message.method === 'subscriptions/listen') {
      const { maxSessions } = this.#limits;
      if (this.#listens.count(tenant) >= maxSessions)
        throw new Refusal(503, `All ${maxSessions} listen streams are in use. Try again later.`);
      this.#listens.set(tenant, response, true);
      void closeOf(response).then(() => this.#listens.delete(tenant, response));
    }
    await visit.useState(async (state) => {
      const { name, arguments: args } = message.params ?? {};
      if (message.method === 'tools/call' && typeof name === 'string')
        checkParamHeaders(request.headers, state.tools.known(name)?.inputSchema, args);
      if (response.destroyed) return;
      const session = visit.createSession();
      const writer = new ResponseWriter(response, statelessStatus);
      void endOf(receive(session, state, message, { writer, bytes, mayRefuse: false })).then(() => writer.end());
      const stopWatching = onAbort(state.closed, () => session.close());
      await closeOf(response);
      stopWatching();
      // A stateless client cancels a request by closing its stream.
      session.close();
    });
  }
}

/** A request goes on when its stream is lost: the handshake era cancels only by a notification. */
async function postInSession(
  session: ClientSession,
  state: GatewayState,
  response: ServerResponse,
  body: Body,
): Promise<void> {
  const { value } = body;
  const messages: unknown[] = Array.isArray(value) ? value : [value];
  const hasRequest = messages.some((message) => kindOf(message) === 'request');
  if (!hasRequest) response.writeHead(202).end();
  const writer = new ResponseWriter(response, Array.isArray(value) ? undefined : () => 200);
  const arrival = { writer, bytes: body.bytes / messages.length, mayRefuse: true };
  session.toolboxOn(state, false);
  const answers = messages.map((message) => endOf(receive(session, state, message, arrival)));
  void Promise.all(answers).then(() => writer.end());
  await closeOf(response);
}

async function endSession(session: ClientSession, response: ServerResponse): Promise<void> {
  session.close();
  response.writeHead(200).end();
}

function statelessStatus({ error }: Fields): number {
  return (isRecord(error) && STATELESS_STATUSES.get(error.code)) || 200;
}

function endOf(exchange: Exchange | undefined): Promise<void> {
  return new Promise((resolve) => (exchange?.isOpen ? (exchange.onEnd = resolve) : resolve()));
}

function closeOf(response: ServerResponse): Promise<void> {
  return new Promise((resolve) => (response.destroyed ? resolve() : response.once('close', resolve)));
}

export function refuse(response: ServerResponse, error: RpcError, id: ReturnType<typeof idOf> = null): void {
  if (response.headersSent) return void response.destroy();
  const status = error instanceof Refusal ? error.status : 400;
  sendJson(response, status, errorResponse(id, error), {
    ...(status === 401 && !response.hasHeader('www-authenticate') && { 'www-authenticate': 'Bearer' }),
    ...(status === 405 && { allow: 'GET, POST, DELETE' }),
    // The rest of the body is not worth reading.
    ...(status === 413 && { connection: 'close' }),
  });
}
