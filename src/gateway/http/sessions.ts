import { randomUUID } from 'node:crypto';
import { onAbort } from '../../support/async/waiting.js';
import type { TenantBudget } from '../../support/budget/budget.js';
import { type Hold, OVERHEAD_BYTES } from '../../support/budget/hold.js';
import type { ClientSession } from '../session/client-session.js';
import { ExpiringMap } from '../session/expiring-map.js';
import { Refusal } from './access.js';

const SESSION_NOT_FOUND = -32001;

export interface SessionLimits {
  /** A session with no request or stream open for this many milliseconds is ended. By default, 30 minutes. */
  readonly idleTimeout: number;
  /** The limit on each tenant's sessions, and separately on its listen streams. By default, 1,000. */
  readonly maxSessions: number;
}

export interface SessionOwner {
  readonly tenant: string | undefined;
  /** Whom the request's token names. No other user can reach the session. */
  readonly user: string | undefined;
  readonly budget: TenantBudget;
}

class TenantSessions {
  readonly byId = new Map<string, { readonly session: ClientSession; readonly user?: string; openRequests: number }>();
  readonly idle = new ExpiringMap<string, ClientSession>((session) => session.close());
}

/** The sessions of HTTP clients of protocol 2025-11-25 and earlier. No tenant can reach or evict another's. */
export class HttpSessions {
  readonly #byTenant = new Map<string | undefined, TenantSessions>();

  constructor(private readonly limits: SessionLimits) {}

  /**
   * Returns the session's id. At the limit, the session that has been idle longest is ended. `opening` holds the
   * `initialize` request, whose capabilities the session keeps.
   */
  add({ tenant, user, budget }: SessionOwner, opening: Hold, create: () => ClientSession): string {
    const { maxSessions } = this.limits;
    const own = this.#byTenant.get(tenant) ?? new TenantSessions();
    if (own.byId.size >= maxSessions && !own.idle.expireOldest())
      throw new Refusal(503, `All ${maxSessions} sessions are in use. Try again later.`);
    // Most clients leave without ending their session, and those must leave half of the bytes for work.
    if (!budget.hasRoom('bytes', budget.maxOf('bytes') / 2)) own.idle.expireOldest();
    // Room for the session and for its first request.
    budget.assertRoom('requests', 1);
    budget.assertRoom('bytes', 2 * OVERHEAD_BYTES);
    const id = randomUUID();
    const session = create();
    const hold = budget.hold(opening).force('bytes', OVERHEAD_BYTES);
    own.byId.set(id, { session, user, openRequests: 0 });
    this.#byTenant.set(tenant, own);
    onAbort(session.ended, () => {
      hold.release();
      own.idle.delete(id);
      own.byId.delete(id);
      if (own.byId.size === 0) this.#byTenant.delete(tenant);
    });
    return id;
  }

  /** The session does not expire during `work`. */
  async use(
    { tenant, user }: SessionOwner,
    id: string,
    work: (session: ClientSession) => Promise<void>,
  ): Promise<void> {
    const own = this.#byTenant.get(tenant);
    const entry = own?.byId.get(id);
    if (!own || !entry || entry.user !== user)
      throw new Refusal(404, 'The session has ended. Send a new initialize request.', SESSION_NOT_FOUND);
    const { session } = entry;
    entry.openRequests++;
    own.idle.delete(id);
    try {
      await work(session);
    } finally {
      if (--entry.openRequests === 0 && !session.isClosed) own.idle.add(id, session, this.limits.idleTimeout);
    }
  }
}
