import { onAbort, type PurgeFence, settledWithin } from '../../src/plugin/index.js';
import type { PendingItem, PendingRecords } from './pending-records.js';
import { StoreSync } from './store-sync.js';

/** A store that takes longer than this holds up no request on this replica. */
const STORE_WAIT_MS = 3000;

/** How a request ended. `overflow` is for one past `maxPending`. */
export type Outcome<Answer> = { type: 'answered'; answer: Answer } | { type: 'withdrawn' | 'timeout' | 'overflow' };

export interface RequestHooks<Answer> {
  readonly signal: AbortSignal;
  /** Runs for the answer that wins. If it gives `true`, the tenant's other requests are rechecked on every replica. */
  readonly onAnswer?: (answer: Answer) => Promise<boolean>;
  /** Gives an answer if the request no longer needs a person. */
  readonly recheck?: () => Promise<Answer | undefined>;
}

interface Request<Item, Answer> extends RequestHooks<Answer> {
  readonly item: Item;
  /** Its own, since a list that a page watches outlasts a purge. */
  readonly fence: PurgeFence | undefined;
  /** Not before the store has had its chance: another replica must know every id that a page has seen. */
  isShown: boolean;
  readonly stopWaiting: () => void;
  readonly resolve: (outcome: Outcome<Answer> | Promise<Outcome<Answer>>) => void;
}

export interface TenantListSettings<Item extends PendingItem> {
  readonly maxPending: number;
  /** Absent if there is no store. */
  readonly records: PendingRecords<Item> | undefined;
  /** Gives nothing unless there is a store and a tenant. */
  readonly newFence: () => PurgeFence | undefined;
  readonly onChange: () => void;
  readonly onStoreError: (error: unknown) => void;
  /** Called when nothing uses the list any more. It must not be used again. */
  readonly onIdle: () => void;
}

/** The requests that wait for one tenant: those on this replica and, with a store, those on the others. */
export class TenantList<Item extends PendingItem, Answer> {
  readonly #settings: TenantListSettings<Item>;
  readonly #requests = new Map<string, Request<Item, Answer>>();
  /** Answered, and still in the store until the answer has taken effect. */
  readonly #finishing = new Set<string>();
  readonly #sync: StoreSync<Item> | undefined;
  #items: readonly Item[] = Object.freeze([]);
  #users = 0;

  constructor(settings: TenantListSettings<Item>) {
    this.#settings = settings;
    this.#sync =
      settings.records &&
      new StoreSync(settings.records, settings.maxPending, {
        onChange: () => this.#publish(),
        onAnswer: (id, { value, token }) => void this.#accept(id, value as Answer, token).catch(settings.onStoreError),
        onOverflow: (id) => this.#end(id, { type: 'overflow' }),
        onRecheck: () => void this.#recheck().catch(settings.onStoreError),
        beforeStore: async (id) => {
          if (await this.#requests.get(id)?.fence?.check()) this.#end(id, { type: 'withdrawn' });
        },
        onError: settings.onStoreError,
      });
  }

  get items(): readonly Item[] {
    return this.#items;
  }

  /** Keeps the list in use until the returned function is called. */
  retain(): () => void {
    this.#users++;
    return () => {
      this.#users--;
      this.#stopIfIdle();
    };
  }

  /** Brings the store and `items` up to date, as far as the store allows. */
  async refresh(): Promise<void> {
    if (this.#sync) await settledWithin(this.#sync.sync(), STORE_WAIT_MS);
  }

  ask(item: Item, hooks: RequestHooks<Answer>): Promise<Outcome<Answer>> {
    const { id } = item;
    if (this.#requests.size >= this.#settings.maxPending) return Promise.resolve({ type: 'overflow' });
    return new Promise((resolve) => {
      const timer = setTimeout(() => this.#end(id, { type: 'timeout' }), item.expiresAt - Date.now());
      const stopWatching = onAbort(hooks.signal, () => this.#end(id, { type: 'withdrawn' }));
      const stopWaiting = (): void => {
        clearTimeout(timer);
        stopWatching();
      };
      const request = { ...hooks, item, fence: this.#settings.newFence(), isShown: false, stopWaiting, resolve };
      this.#requests.set(id, request);
      const show = (): void => {
        request.isShown = true;
        this.#publish();
      };
      if (this.#sync) void settledWithin(this.#sync.add(item), STORE_WAIT_MS).then(show);
      else show();
    });
  }

  /** Asks the store only for a request that is not on this replica. */
  async find(id: string): Promise<Item | undefined> {
    return this.#requests.get(id)?.item ?? this.#settings.records?.readItem(id);
  }

  /** Resolves to whether this answer won. */
  async answer(id: string, answer: Answer): Promise<boolean> {
    if (this.#requests.has(id)) return this.#accept(id, answer).then(() => true);
    const isAccepted = (await this.find(id)) !== undefined && (await this.#settings.records?.submit(id, answer));
    if (isAccepted) await this.refresh();
    return isAccepted === true;
  }

  withdrawAll(): void {
    for (const id of this.#requests.keys()) this.#end(id, { type: 'withdrawn' });
  }

  async #accept(id: string, answer: Answer, token?: string): Promise<void> {
    const request = this.#take(id);
    if (!request) return;
    const finish = async (): Promise<Outcome<Answer>> => {
      try {
        if (await request.onAnswer?.(answer)) {
          this.#sync?.requestRecheck();
          await this.#recheck();
        }
      } finally {
        await this.#removeFromStore(id, token);
      }
      return { type: 'answered', answer };
    };
    const outcome = finish();
    request.resolve(outcome);
    await outcome;
  }

  #end(id: string, outcome: Outcome<Answer>): void {
    const request = this.#take(id);
    if (!request) return;
    request.resolve(outcome);
    void this.#removeFromStore(id);
  }

  /** The one place where a request stops waiting, so only the first of several endings counts. */
  #take(id: string): Request<Item, Answer> | undefined {
    const request = this.#requests.get(id);
    if (!request) return undefined;
    this.#requests.delete(id);
    this.#finishing.add(id);
    request.stopWaiting();
    this.#publish();
    return request;
  }

  async #removeFromStore(id: string, token?: string): Promise<void> {
    if (this.#sync) await settledWithin(this.#sync.remove(id, token), STORE_WAIT_MS);
    this.#finishing.delete(id);
    this.#stopIfIdle();
  }

  async #recheck(): Promise<void> {
    await Promise.all(
      [...this.#requests].map(async ([id, request]) => {
        const answer = await request.recheck?.();
        if (answer !== undefined) this.#end(id, { type: 'answered', answer });
      }),
    );
  }

  #publish(): void {
    const own = [...this.#requests.values()].filter(({ isShown }) => isShown).map(({ item }) => item);
    const stored = this.#sync?.items.filter(({ id }) => !this.#finishing.has(id)) ?? [];
    const items = [...new Set([...stored, ...own])];
    const isSame = items.length === this.items.length && items.every(({ id }, at) => id === this.items[at]?.id);
    if (!isSame) {
      this.#items = Object.freeze(items);
      this.#settings.onChange();
    }
    this.#stopIfIdle();
  }

  #stopIfIdle(): void {
    if (this.#users + this.#requests.size + this.#finishing.size > 0 || this.#sync?.owesReceipt) return;
    this.#sync?.stop();
    this.#settings.onIdle();
  }
}
