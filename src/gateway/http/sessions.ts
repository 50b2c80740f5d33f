import { randomUUID } from 'node:crypto';
import { onAbort } from '../../support/async/waiting.js';
import type { ClientSession } from '../session/client-session.js';
import { GroupedMap } from '../session/grouped-map.js';
import { Refusal } from './access.js';

const SESSION_NOT_FOUND = -32001;

export interface SessionLimits {
  /** A session with no request or stream open for this many milliseconds is ended. By default, 30 minutes. */
  readonly idleTimeout: number;
  /** The most sessions, and the most listen streams, for each tenant. By default, 1,000. */
  readonly maxSessions: number;
}

interface HttpSession {
  readonly id: string;
  readonly session: ClientSession;
  openRequests: number;
  expiry?: NodeJS.Timeout;
}

/** The sessions of HTTP clients of protocol 2025-11-25 and earlier, by tenant and id. */
export class HttpSessions {
  readonly #limits: SessionLimits;
  readonly #all = new GroupedMap<string | undefined, string, HttpSession>();
  /** In the order in which they became idle. */
  readonly #idle = new GroupedMap<string | undefined, string, HttpSession>();

  constructor(limits: SessionLimits) {
    this.#limits = limits;
  }

  /** Returns the session's id. At the limit, the session that has been idle longest is ended. */
  add(session: ClientSession): string {
    const { tenant } = session;
    const { maxSessions } = this.#limits;
    if (this.#all.count(tenant) >= maxSessions) {
      const [longestIdle] = this.#idle.values(tenant);
      if (!longestIdle) throw new Refusal(503, `All ${maxSessions} sessions are in use. Try again later.`);
      this.#remove(longestIdle);
    }
    const entry: HttpSession = { id: randomUUID(), session, openRequests: 0 };
    this.#all.set(tenant, entry.id, entry);
    onAbort(session.ended, () => this.#remove(entry));
    return entry.id;
  }

  /** The session does not expire during `work`. Another tenant's session is treated as unknown. */
  async use(tenant: string | undefined, id: string, work: (session: ClientSession) => Promise<void>): Promise<void> {
    const entry = this.#all.get(tenant, id);
    if (!entry) throw new Refusal(404, 'The session has ended. Send a new initialize request.', SESSION_NOT_FOUND);
    entry.openRequests++;
    clearTimeout(entry.expiry);
    this.#idle.delete(tenant, id);
    try {
      await work(entry.session);
    } finally {
      if (--entry.openRequests === 0 && !entry.session.isClosed) {
        this.#idle.set(tenant, id, entry);
        entry.expiry = setTimeout(() => this.#remove(entry), this.#limits.idleTimeout).unref();
      }
    }
  }

  #remove({ id, session, expiry }: HttpSession): void {
    clearTimeout(expiry);
    this.#all.delete(session.tenant, id);
    this.#idle.delete(session.tenant, id);
    session.close();
  }
}
