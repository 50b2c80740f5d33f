import type { ListKind } from '../contracts/protocol.js';
import { KeyedQueue } from '../support/async/keyed-queue.js';
import { settledWithin } from '../support/async/waiting.js';
import type { Catalogue } from './catalogue.js';
import type { ConnectionAttempt } from './connection-attempt.js';
import type { Lifecycle } from './lifecycle.js';
import type { Lists } from './private-lists.js';
import type { ServerContext } from './server-context.js';

/** How long a listing waits for the lists of what is most likely the same user's new token. */
const RENEWAL_WAIT_MS = 2000;

interface Source {
  readonly server: ServerContext;
  readonly catalogue: Catalogue;
  readonly lifecycle: Lifecycle;
  use<T>(repeat: 'freely', work: (attempt: ConnectionAttempt) => Promise<T>): Promise<T>;
}

/** Gets a caller the lists of its own credentials: from the catalogue, or else from the server. */
export class CallerLists {
  readonly #connection: Source;
  readonly #listings = new KeyedQueue();

  constructor(connection: Source) {
    this.#connection = connection;
  }

  /** If they cannot be listed, the caller's last lists stand, and only the search for an item `id` rejects. */
  async get(kind: ListKind, id?: string): Promise<Lists> {
    const { catalogue, lifecycle, server } = this.#connection;
    const { credentials } = catalogue;
    const privacy = catalogue.privacyOf(kind);
    if (!privacy || !credentials) return catalogue;
    let own: string | undefined;
    try {
      own = await credentials.current();
      if (catalogue.hasListsOf(own, kind, id)) return catalogue.lastListsOf(own);
      if (privacy === 'stated' || (await credentials.isPerCaller())) return await this.#list(own, kind);
      // Most likely it is one user with a new token, whose lists should neither start the server nor fail with it.
      let lists: Lists = catalogue;
      const listing = lifecycle.ready && this.#list(own, kind).then((listed) => (lists = listed));
      if (listing) await settledWithin(listing, RENEWAL_WAIT_MS);
      return lists;
    } catch (error) {
      const failure = server.expose(error, 'SERVER_ERROR');
      if (id !== undefined) throw failure;
      return { ...catalogue.lastListsOf(own), ...(catalogue.isWithheld(kind) && { failure }) };
    }
  }

  /** Callers with the same credentials share one listing. */
  #list(credentials: string, kind: ListKind): Promise<Lists> {
    const { catalogue } = this.#connection;
    const list = async (attempt: ConnectionAttempt): Promise<Lists> =>
      catalogue.hasListsOf(credentials, kind)
        ? catalogue.lastListsOf(credentials)
        : catalogue.listForCaller(attempt, kind);
    return this.#listings.run(`${kind} ${credentials}`, () => this.#connection.use('freely', list));
  }
}
