import { randomUUID } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { finished } from 'node:stream';
import { NodeStreamableHTTPServerTransport } from '@modelcontextprotocol/node';
import { isInitializeRequest, isJSONRPCNotification, type RequestId } from '@modelcontextprotocol/server';
import { Refusal } from './guard.js';
import type { Hub } from './hub.js';
import { GatewayServer } from './server.js';

const SESSION_NOT_FOUND = -32001;

interface Session {
  readonly transport: NodeStreamableHTTPServerTransport;
  openRequests: number;
  expiry?: NodeJS.Timeout;
}

export interface SessionLimits {
  /** A session with no request or stream open for this many milliseconds is ended. */
  readonly idleTimeout: number;
  /** Past this many, the session that has been idle longest is ended. */
  readonly maxSessions: number;
}

/** The sessions of handshake-era HTTP clients. */
export class Sessions {
  readonly #hub: Hub;
  readonly #limits: SessionLimits;
  readonly #byId = new Map<string, Session>();
  /** The longest idle comes first. */
  readonly #idle = new Set<Session>();

  constructor(hub: Hub, limits: SessionLimits) {
    this.#hub = hub;
    this.#limits = limits;
  }

  async serve(request: IncomingMessage, response: ServerResponse, body: unknown): Promise<void> {
    const id = request.headers['mcp-session-id'];
    const session = id === undefined ? await this.#open(body) : this.#byId.get(String(id));
    if (!session) throw new Refusal(404, 'The session has ended. Send a new initialize request.', SESSION_NOT_FOUND);
    this.#holdDuring(session, response);
    await session.transport.handleRequest(request, response, body);
    // A cancelled request gets no answer, so nothing else would end its stream.
    if (isJSONRPCNotification(body) && body.method === 'notifications/cancelled')
      session.transport.closeSSEStream(body.params?.requestId as RequestId);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#byId.values()].map(({ transport }) => transport.close()));
  }

  async #open(body: unknown): Promise<Session> {
    if (!isInitializeRequest(body))
      throw new Refusal(400, 'Send an initialize request first, and then its Mcp-Session-Id with each request.');
    if (this.#byId.size >= this.#limits.maxSessions) {
      const [longestIdle] = this.#idle;
      if (!longestIdle) throw new Refusal(503, `All ${this.#limits.maxSessions} sessions are in use. Try again later.`);
      void longestIdle.transport.close();
    }
    const id = randomUUID();
    const transport = new NodeStreamableHTTPServerTransport({ sessionIdGenerator: () => id });
    const session: Session = { transport, openRequests: 0 };
    this.#byId.set(id, session);
    transport.onclose = () => {
      clearTimeout(session.expiry);
      this.#byId.delete(id);
      this.#idle.delete(session);
    };
    const server = new GatewayServer(this.#hub, false);
    server.announceChanges();
    await server.connect(transport);
    return session;
  }

  #holdDuring(session: Session, response: ServerResponse): void {
    const { transport } = session;
    const end = (): void => void transport.close();
    session.openRequests++;
    clearTimeout(session.expiry);
    this.#idle.delete(session);
    finished(response, () => {
      if (--session.openRequests > 0) return;
      // It has no id if its `initialize` was refused.
      if (!this.#byId.has(transport.sessionId ?? '')) return end();
      this.#idle.add(session);
      session.expiry = setTimeout(end, this.#limits.idleTimeout).unref();
    });
  }
}
