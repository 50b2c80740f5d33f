import type { IncomingMessage, ServerResponse } from 'node:http';
import {
  HANDSHAKE_VERSIONS,
  METHOD_NOT_FOUND,
  MISSING_CAPABILITY,
  UNSUPPORTED_VERSION,
} from '../../contracts/protocol.js';
import { type Fields, idOf, kindOf, type RequestId, type RpcRequest } from '../../rpc/messages.js';
import { errorResponse, RpcError } from '../../rpc/rpc-error.js';
import { onAbort } from '../../support/async/waiting.js';
import { isOverBudget } from '../../support/budget/budget.js';
import type { Hold } from '../../support/budget/hold.js';
import { isRecord } from '../../support/json/json.js';
import { dispatch, eraOfPost } from '../eras/dispatch.js';
import { reattachSession } from '../eras/handshake.js';
import { checkRequestMeta, statelessEra } from '../eras/stateless.js';
import type { GatewayState } from '../relay/gateway-state.js';
import type { ClientSession } from '../session/client-session.js';
import { INVALID_REQUEST, notJsonRpc, UnreadableMessage } from '../session/parsing.js';
import { Refusal } from './access.js';
import { closeOf, closeWithConnection } from './closing.js';
import {
  checkAccept,
  checkParamHeaders,
  checkRoutingHeaders,
  discardBody,
  type ParsedBody,
  readBody,
} from './request.js';
import { ResponseWriter, sendJson } from './response-writer.js';
import { endOf, postInSession, type RequestBody } from './session-post.js';
import { HttpSessions, type SessionLimits, type SessionOwner } from './sessions.js';

export interface HttpLimits extends SessionLimits {
  /** By default, 16 MB. */
  readonly maxBodyBytes: number;
}

/** An HTTP request that has passed the access checks. */
interface AdmittedRequest extends SessionOwner {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  readonly parsed: ParsedBody;
  /** The tenant's manager stays open until `work` has settled. */
  useState(work: (state: GatewayState) => Promise<void>): Promise<void>;
  /** For a request that needs no state: it rejects as `useState` would if the request gets no toolset. */
  authorize(): Promise<void>;
  readonly createSession: () => ClientSession;
}

const STATELESS_STATUSES = new Map<unknown, number>([
  [METHOD_NOT_FOUND, 404],
  [MISSING_CAPABILITY, 400],
  [UNSUPPORTED_VERSION, 400],
]);

const statelessStatus = ({ error }: Fields): number => (isRecord(error) && STATELESS_STATUSES.get(error.code)) || 200;

/** Streamable HTTP: sessions for handshake-era clients, and single requests for stateless ones. */
export class HttpEndpoint {
  readonly #sessions: HttpSessions;
  readonly #listensByTenant = new Map<string | undefined, Set<ServerResponse>>();

  constructor(private readonly limits: HttpLimits) {
    this.#sessions = new HttpSessions(limits);
  }

  /** Resolves when the response is over. It rejects with `OVER_BUDGET` before it reads a body that there is no room for. */
  async serve(admitted: AdmittedRequest): Promise<void> {
    const { request, response, budget } = admitted;
    const [socket, body] = [budget.hold(), budget.hold()];
    closeWithConnection(response);
    try {
      socket.set('clientSockets', 1);
      const turn = budget.step();
      if (turn) await turn;
      if (request.method === 'POST') await this.#readAndPost(admitted, body);
      else if (request.method === 'GET')
        await this.#inSession(admitted, (session) => this.#openStream(admitted, session));
      else if (request.method === 'DELETE')
        await this.#inSession(admitted, (session) => admitted.authorize().then(() => endSession(session, response)));
      else throw new Refusal(405, 'The MCP endpoint takes POST, GET and DELETE.');
    } catch (error) {
      if (isOverBudget(error)) discardBody(request, budget);
      throw error;
    } finally {
      body.release();
      socket.release();
    }
  }

  async #readAndPost(admitted: AdmittedRequest, hold: Hold): Promise<void> {
    const value = await readBody(admitted, this.limits.maxBodyBytes, hold);
    try {
      await this.#post(admitted, { value, hold });
    } catch (error) {
      if (!(error instanceof RpcError) && !isOverBudget(error)) throw error;
      const refusal = error instanceof RpcError ? error : tooManyRequests(error);
      refuse(admitted.response, refusal, value instanceof UnreadableMessage ? value.id : idOf(value));
    }
  }

  #post(admitted: AdmittedRequest, body: RequestBody): Promise<void> {
    const { value } = body;
    if (value instanceof UnreadableMessage) throw value;
    const messages = (Array.isArray(value) ? value : [value]) as RpcRequest[];
    const [first] = messages;
    if (!first || messages.some((message) => kindOf(message) === 'invalid')) throw notJsonRpc();
    const version = String(admitted.request.headers['mcp-protocol-version'] ?? '');
    if (eraOfPost(messages, version) === statelessEra) {
      if (Array.isArray(value)) throw new RpcError(INVALID_REQUEST, 'The stateless protocol has no batches.');
      return this.#postStateless(admitted, first, body.hold);
    }
    checkAccept(admitted.request.headers, ['application/json', 'text/event-stream']);
    const { response } = admitted;
    if (first.method !== 'initialize')
      return this.#inSession(admitted, (session) =>
        admitted.useState((state) => postInSession(session, state, response, body)),
      );
    if (messages.length > 1 || kindOf(first) !== 'request' || typeof first.params?.protocolVersion !== 'string')
      throw new RpcError(INVALID_REQUEST, 'Send initialize alone, as a request that names a protocolVersion.');
    // The state comes first, so that a request that is refused a toolset neither gets a session nor ends another's.
    return admitted.useState((state) => {
      const id = this.#sessions.add(admitted, body.hold, admitted.createSession);
      response.setHeader('mcp-session-id', id);
      return this.#sessions.use(admitted, id, (session) => postInSession(session, state, response, body));
    });
  }

  #inSession(admitted: AdmittedRequest, work: (session: ClientSession) => Promise<void>): Promise<void> {
    const { 'mcp-session-id': id, 'mcp-protocol-version': version } = admitted.request.headers;
    if (id === undefined)
      throw new Refusal(400, 'Send an initialize request first, and then its Mcp-Session-Id with each request.');
    if (version !== undefined && !HANDSHAKE_VERSIONS.includes(String(version)))
      throw new Refusal(400, `The protocol version must be one of ${HANDSHAKE_VERSIONS.join(', ')}.`);
    return this.#sessions.use(admitted, String(id), work);
  }

  /** Serves a GET. It replaces the session's previous stream, whose connection may have been lost unnoticed. */
  #openStream(admitted: AdmittedRequest, session: ClientSession): Promise<void> {
    const { request, response } = admitted;
    checkAccept(request.headers, ['text/event-stream']);
    return admitted.useState(async (state) => {
      const writer = new ResponseWriter(response, admitted.budget);
      if (session.writer instanceof ResponseWriter) session.writer.end();
      session.writer = writer;
      reattachSession(session, state);
      const watches = [state.shared.closed, session.ended].map((signal) => onAbort(signal, () => writer.end()));
      await closeOf(response);
      for (const stop of watches) stop();
      if (session.writer === writer) session.writer = undefined;
    });
  }

  async #postStateless(admitted: AdmittedRequest, message: RpcRequest, hold: Hold): Promise<void> {
    const { request, response } = admitted;
    if (kindOf(message) !== 'request') return void response.writeHead(202).end();
    checkRoutingHeaders(request.headers, message);
    checkRequestMeta(message.params);
    if (message.method === 'subscriptions/listen') this.#countListen(admitted);
    await admitted.useState(async (state) => {
      const { name, arguments: args } = message.params ?? {};
      if (message.method === 'tools/call' && typeof name === 'string')
        checkParamHeaders(request.headers, (await state.sharedToolbox.known?.(name))?.inputSchema, args);
      if (response.destroyed) return;
      const session = admitted.createSession();
      const writer = new ResponseWriter(response, admitted.budget, statelessStatus);
      void endOf(dispatch(message, hold, { session, state, writer, era: statelessEra })).then(() => writer.end());
      session.closeOn(state.shared.closed);
      await closeOf(response);
      // A stateless client cancels a request by closing its stream.
      session.close();
    });
  }

  #countListen({ tenant, response }: AdmittedRequest): void {
    const { maxSessions } = this.limits;
    const listens = this.#listensByTenant.get(tenant) ?? new Set();
    if (listens.size >= maxSessions)
      throw new Refusal(503, `All ${maxSessions} listen streams are in use. Try again later.`);
    this.#listensByTenant.set(tenant, listens.add(response));
    void closeOf(response).then(() => {
      listens.delete(response);
      if (listens.size === 0) this.#listensByTenant.delete(tenant);
    });
  }
}

function endSession(session: ClientSession, response: ServerResponse): void {
  session.close();
  response.writeHead(200).end();
}

export const tooManyRequests = ({ message }: Error): Refusal => new Refusal(429, message);

export function refuse(response: ServerResponse, error: RpcError, id: RequestId | null = null): void {
  if (response.headersSent) return void response.destroy();
  const status = error instanceof Refusal ? error.status : 400;
  sendJson(response, status, errorResponse(id, error), {
    ...(status === 401 && !response.hasHeader('www-authenticate') && { 'www-authenticate': 'Bearer' }),
    ...(status === 405 && { allow: 'GET, POST, DELETE' }),
    ...(status === 429 && { 'retry-after': '1' }),
    // Closing the connection saves reading the rest of the body.
    ...(status === 413 && { connection: 'close' }),
  });
}
