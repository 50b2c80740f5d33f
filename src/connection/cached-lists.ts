import { LIST_KINDS, type ListKind } from '../contracts/protocol.js';
import { ignore, settledWithin } from '../support/async/waiting.js';
import type { Catalogue } from './catalogue.js';
import type { CatalogueCache, StoredCatalogue } from './catalogue-cache.js';
import type { ListName } from './definitions.js';
import type { Lifecycle } from './lifecycle.js';
import type { ServerContext } from './server-context.js';
import type { ServerLock } from './server-lock.js';

/** A slow or absent store delays a start or a close by no more than this. */
const STORE_WAIT_MS = 2000;

interface CachedConnection {
  readonly server: ServerContext;
  readonly cache?: CatalogueCache;
  readonly catalogue: Catalogue;
  readonly lifecycle: Lifecycle;
  readonly isLazy: boolean;
  readonly isListed: boolean;
}

/** Fills a connection's catalogue from its lock, or else from its cache, and follows what other processes store there. */
export class CachedLists {
  /**
   * The kinds that only the server can list. That is all of them if a client with other capabilities cached the lists,
   * which are then only used to route calls. A lock has no resources.
   */
  #lacking: readonly ListKind[] = [];
  #reading: Promise<void> | undefined;

  constructor(
    private readonly connection: CachedConnection,
    private readonly closing: AbortSignal,
    private readonly onAdopt: (stored: StoredCatalogue) => void,
  ) {
    if (!connection.server.lock) connection.cache?.watch(() => void this.#follow(), closing).catch(ignore);
  }

  lack(kind: ListKind): boolean {
    return this.#lacking.includes(kind);
  }

  noteLiveListing(): void {
    this.#lacking = [];
  }

  /**
   * Takes the catalogue from the cache, if it is there. One that a client with other capabilities stored is
   * provisional, unless `trustsOtherClients`.
   */
  read({ trustsOtherClients = false } = {}): Promise<void> {
    const { connection } = this;
    if (connection.server.lock) return this.#readLock(connection.server.lock);
    const read = async (): Promise<void> => {
      const own = await connection.cache?.load();
      const stored = own ?? (connection.isListed ? undefined : await connection.cache?.loadOtherClients());
      if (own || !connection.isListed) await this.#apply(stored, own || trustsOtherClients ? [] : LIST_KINDS);
    };
    return (this.#reading ??= settledWithin(read(), STORE_WAIT_MS));
  }

  /** The tools and prompts in the cache. The store is not read a second time after `read`. */
  async peek(): Promise<Record<'tools' | 'prompts', readonly unknown[]> | undefined> {
    const { connection } = this;
    await this.#reading;
    const stored = this.#reading ? undefined : await connection.cache?.load();
    if (!stored && !connection.isListed) return undefined;
    const itemsOf = (name: ListName): readonly unknown[] =>
      stored?.lists[name].items ?? [...connection.catalogue.list(name).items.values()];
    return { tools: itemsOf('tools'), prompts: itemsOf('prompts') };
  }

  /** Resolves once all that was saved is in the store, or after `STORE_WAIT_MS`. */
  flush(): Promise<void> | undefined {
    const { cache } = this.connection;
    return cache && settledWithin(cache.written, STORE_WAIT_MS);
  }

  /** It is read again if the lists have been dropped, as after a change of credentials. */
  async #readLock(lock: ServerLock): Promise<void> {
    if (this.connection.isListed) return;
    const read = (): Promise<void> => {
      const { profile } = lock;
      const [tools, prompts, none] = [{ items: lock.list('tools') }, { items: lock.list('prompts') }, { items: [] }];
      const lists = { tools, prompts, resources: none, resourceTemplates: none };
      return this.#apply({ profile, lists }, profile.capabilities.resources ? ['resources'] : []);
    };
    await (this.#reading ??= read().finally(() => (this.#reading = undefined)));
  }

  /** Another process may have changed the stored catalogue. A server that is neither lazy nor listed ignores it. */
  async #follow(): Promise<void> {
    const { cache, isListed, isLazy } = this.connection;
    if (isListed || isLazy) await this.#apply(await cache?.load(), []);
  }

  /** If a stored catalogue differs, a running server is listed again. A server that is not running adopts it. */
  async #apply(stored: StoredCatalogue | undefined, lacking: readonly ListKind[]): Promise<void> {
    const { catalogue, lifecycle } = this.connection;
    const compared = stored && (await catalogue.compare(stored));
    if (!compared || this.closing.aborted) return;
    const { state } = lifecycle;
    if (state === 'ready') {
      for (const kind of compared.differences) catalogue.announce(kind, 'store');
    } else if (state !== 'connecting') {
      this.onAdopt(stored);
      this.#lacking = lacking;
      compared.adopt();
    }
  }
}
