import type { ListKind } from '../contracts/protocol.js';
import { Request } from '../protocol/request.js';
import { KeyedQueue } from '../support/async/keyed-queue.js';
import { ignore, settledWithin } from '../support/async/waiting.js';
import { isRecord } from '../support/json/json.js';
import type { Catalogue } from './catalogue.js';
import type { ConnectionAttempt } from './connection-attempt.js';
import { EMPTY_LIST, type ListName, NAMES_OF_KIND } from './definitions.js';
import type { Lifecycle } from './lifecycle.js';
import type { Lists, Privacy } from './server-list.js';
import type { ServerContext } from './server-context.js';

/** How long a caller waits for the lists of what is most likely the same user's renewed token. */
const RENEWAL_WAIT_MS = 2000;

interface ListedConnection {
  readonly server: ServerContext;
  readonly catalogue: Catalogue;
  readonly lifecycle: Lifecycle;
  use<T>(repeat: 'freely', work: (attempt: ConnectionAttempt) => Promise<T>): Promise<T>;
}

/** A server's lists as each caller may see them. They differ only if the config's `headers` come from a function. */
export class CallerLists {
  readonly #listings = new KeyedQueue();

  constructor(private readonly connection: ListedConnection) {}

  privacyOf(kind: ListKind): Privacy | undefined {
    const privacies = NAMES_OF_KIND[kind].map((name) => this.connection.catalogue.lists[name].privacy);
    return privacies.includes('stated') ? 'stated' : privacies.find(Boolean);
  }

  /** Whether the catalogue leaves this kind empty, because each caller has lists of its own. */
  isWithheld(kind: ListKind): boolean {
    return NAMES_OF_KIND[kind].some((name) => this.connection.catalogue.lists[name].isWithheld);
  }

  /** The lists that were last fetched with these credentials, even if they have expired. */
  lastOf(credentials: string | undefined): Lists {
    return { list: (name) => this.connection.catalogue.lists[name].lastOf(credentials) };
  }

  /** The current caller's lists. On a failure it returns the previous ones, or rejects if an item's `id` is given. */
  async get(kind: ListKind, id?: string): Promise<Lists> {
    const { catalogue, lifecycle, server } = this.connection;
    const { credentials } = catalogue;
    const privacy = this.privacyOf(kind);
    if (!privacy || !credentials) return catalogue;
    let own: string | undefined;
    try {
      own = await credentials.current();
      if (this.#isCurrent(own, kind, id)) return this.lastOf(own);
      if (privacy === 'stated' || (await credentials.isPerCaller())) return await this.#list(own, kind);
      // This is most likely one user with a renewed token, so do not start the server or fail if it is down.
      let lists: Lists = catalogue;
      const listing = lifecycle.ready && this.#list(own, kind).then((listed) => (lists = listed));
      if (listing) await settledWithin(listing, RENEWAL_WAIT_MS);
      return lists;
    } catch (error) {
      const failure = server.expose(error, 'SERVER_ERROR');
      if (id !== undefined) throw failure;
      return { ...this.lastOf(own), ...(this.isWithheld(kind) && { failure }) };
    }
  }

  /** A list that has the item `id` counts as current even after its lifetime. */
  #isCurrent(credentials: string, kind: ListKind, id?: string): boolean {
    const { catalogue } = this.connection;
    return NAMES_OF_KIND[kind].every((name) => {
      const lists = catalogue.lists[name];
      const kept = lists.currentOf(credentials);
      return !lists.privacy || (kept && ((id !== undefined && kept.list.items.has(id)) || !catalogue.hasExpired(kept)));
    });
  }

  /** Callers with the same credentials share one listing. */
  #list(credentials: string, kind: ListKind): Promise<Lists> {
    const list = async (attempt: ConnectionAttempt): Promise<Lists> =>
      this.#isCurrent(credentials, kind) ? this.lastOf(credentials) : this.#fetch(attempt, kind);
    return this.#listings.run(`${kind} ${credentials}`, () => this.connection.use('freely', list));
  }

  /** Returns only the lists that the server sent for the current caller's credentials. */
  async #fetch(attempt: ConnectionAttempt, kind: ListKind): Promise<Lists> {
    const { catalogue } = this.connection;
    const fetch = async (name: ListName) => [name, (await catalogue.fetch(attempt, name)).list] as const;
    const fetched = new Map(await Promise.all(NAMES_OF_KIND[kind].map(fetch)));
    if (await this.#hasPersonalInstructions(attempt)) catalogue.withholdInstructions();
    return { list: (name) => fetched.get(name) ?? EMPTY_LIST } as Lists;
  }

  /** Whether `instructions` differ by caller. Until they do, all callers see those of the one who connected. */
  async #hasPersonalInstructions(attempt: ConnectionAttempt): Promise<boolean | undefined> {
    const { serverInfo, credentials } = this.connection.catalogue;
    if (!serverInfo?.instructions || !(await credentials?.isPerCaller())) return false;
    const own = attempt.isStateless && (await attempt.request(new Request('server/discover')).catch(ignore));
    const differs = isRecord(own) && own.instructions !== attempt.serverInfo.instructions;
    return differs || attempt.session?.wire?.transport.hasPersonalInstructions;
  }
}
