import { randomUUID } from 'node:crypto';
import { onAbort } from '../../support/async/waiting.js';
import type { ClientSession } from '../session/client-session.js';
import { ExpiryQueue } from '../session/expiry-queue.js';
import { Refusal } from './access.js';

const SESSION_NOT_FOUND = -32001;

export interface SessionLimits {
  /** A session with no request or stream open for this many milliseconds is ended. By default, 30 minutes. */
  readonly idleTimeout: number;
  /** The most sessions, and the most listen streams, for each tenant. By default, 1,000. */
  readonly maxSessions: number;
}

interface HttpSession {
  readonly session: ClientSession;
  openRequests: number;
  cancelExpiry?: () => void;
}

/** The sessions of HTTP clients of protocol 2025-11-25 and earlier. No tenant can reach or evict another's. */
export class HttpSessions {
  readonly #byTenant = new Map<string | undefined, { byId: Map<string, HttpSession>; idle: ExpiryQueue }>();

  constructor(private readonly limits: SessionLimits) {}

  /** Returns the session's id. At the limit, the session that has been idle longest is ended. */
  add(tenant: string | undefined, create: () => ClientSession): string {
    const { maxSessions } = this.limits;
    const own = this.#byTenant.get(tenant) ?? { byId: new Map(), idle: new ExpiryQueue() };
    if (own.byId.size >= maxSessions && !own.idle.expireOldest())
      throw new Refusal(503, `All ${maxSessions} sessions are in use. Try again later.`);
    const id = randomUUID();
    const entry: HttpSession = { session: create(), openRequests: 0 };
    own.byId.set(id, entry);
    this.#byTenant.set(tenant, own);
    onAbort(entry.session.ended, () => {
      entry.cancelExpiry?.();
      own.byId.delete(id);
      if (own.byId.size === 0) this.#byTenant.delete(tenant);
    });
    return id;
  }

  /** The session does not expire during `work`. */
  async use(tenant: string | undefined, id: string, work: (session: ClientSession) => Promise<void>): Promise<void> {
    const own = this.#byTenant.get(tenant);
    const entry = own?.byId.get(id);
    if (!own || !entry)
      throw new Refusal(404, 'The session has ended. Send a new initialize request.', SESSION_NOT_FOUND);
    const { session } = entry;
    entry.openRequests++;
    entry.cancelExpiry?.();
    try {
      await work(session);
    } finally {
      if (--entry.openRequests === 0 && !session.isClosed)
        entry.cancelExpiry = own.idle.add(this.limits.idleTimeout, () => session.close());
    }
  }
}
