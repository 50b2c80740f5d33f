import { onAbort, type PluginHost, settledWithin } from '../../src/plugin/index.js';
import { ignore } from '../shared/errors.js';
import type { PendingItem, PendingRecords } from './pending-records.js';
import { StoreSync } from './store-sync.js';
import { submitAnswer } from './submit-answer.js';

/** The longest that a slow store may delay a request on this replica. */
const STORE_WAIT_MS = 3000;

/** How a request ended. `overflow` is for one past `maxPending`. */
export type PendingOutcome<Answer> =
  { type: 'answered'; answer: Answer } | { type: 'withdrawn' | 'timeout' | 'overflow' };

export interface AnswerHooks<Item, Answer> {
  /** Runs for the accepted answer. If it returns `true`, the related requests are rechecked on every replica. */
  readonly onAnswer?: (answer: Answer) => Promise<boolean>;
  /** Whether this request's answer can settle another one. */
  readonly isRelated?: (other: Item) => boolean;
  /** Returns an answer if the request no longer needs the user. */
  readonly recheck?: () => Promise<Answer | undefined>;
}

type RequestHooks<Item, Answer> = AnswerHooks<Item, Answer> & {
  readonly signal: AbortSignal;
  readonly host?: PluginHost;
};

interface HeldRequest<Item, Answer> extends RequestHooks<Item, Answer> {
  readonly item: Item;
  /** True once stored, or after `STORE_WAIT_MS`, so that other replicas know every id that a page has seen. */
  isShown: boolean;
  readonly stopWaiting: () => void;
  readonly resolve: (outcome: PendingOutcome<Answer> | Promise<PendingOutcome<Answer>>) => void;
}

interface TenantListSettings<Item extends PendingItem> {
  readonly maxPending: number;
  /** Absent if there is no store. */
  readonly records: PendingRecords<Item> | undefined;
  readonly onChange: () => void;
  readonly onStoreError: (error: unknown) => void;
  /** Called when nothing uses the list any more. It must not be used again. */
  readonly onIdle: () => void;
}

/** The requests that wait for one tenant: those on this replica and, with a store, those on the others. */
export class TenantList<Item extends PendingItem, Answer> {
  readonly #requests = new Map<string, HeldRequest<Item, Answer>>();
  /** The requests that are answered, but stay in the store until the answer has taken effect. */
  readonly #finishing = new Set<string>();
  /** Started by the first request or watcher. A replica that only answers has no need to read the list. */
  #sync: StoreSync<Item> | undefined;
  #items: readonly Item[] = Object.freeze([]);
  #hasChanged = false;
  #users = 0;

  constructor(private readonly settings: TenantListSettings<Item>) {}

  /** Built on demand, so that a request does no work for the others while nobody reads the list. */
  get items(): readonly Item[] {
    if (!this.#hasChanged) return this.#items;
    this.#hasChanged = false;
    const own = [...this.#requests.values()].filter(({ isShown }) => isShown).map(({ item }) => item);
    const stored = this.#sync?.items.filter(({ id }) => !this.#finishing.has(id)) ?? [];
    const items = [...new Set([...stored, ...own])];
    const isSame = items.length === this.#items.length && items.every(({ id }, at) => id === this.#items[at]?.id);
    if (!isSame) this.#items = Object.freeze(items);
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
    const sync = this.#startSync();
    if (sync) await settledWithin(sync.refresh(), STORE_WAIT_MS);
  }

  ask(item: Item, hooks: RequestHooks<Item, Answer>): Promise<PendingOutcome<Answer>> {
    const { id } = item;
    if (this.#requests.size >= this.settings.maxPending) return Promise.resolve({ type: 'overflow' });
    return new Promise((resolve) => {
      const timer = setTimeout(() => this.#end(id, { type: 'timeout' }), item.expiresAt - Date.now());
      const stopWatching = onAbort(hooks.signal, () => this.#end(id, { type: 'withdrawn' }));
      const stopWaiting = (): void => {
        clearTimeout(timer);
        stopWatching();
      };
      const request = { ...hooks, item, isShown: false, stopWaiting, resolve };
      this.#requests.set(id, request);
      const show = (): void => {
        request.isShown = true;
        this.#publish();
      };
      const sync = this.#startSync();
      if (sync) void settledWithin(sync.add(item), STORE_WAIT_MS).then(show);
      else show();
    });
  }

  /** Asks the store only for a request that is not on this replica. */
  async find(id: string): Promise<Item | undefined> {
    return this.#requests.get(id)?.item ?? this.settings.records?.readItem(id);
  }

  /** Resolves to whether this answer was accepted. */
  async answer(id: string, answer: Answer): Promise<boolean> {
    if (this.#requests.has(id)) return this.#accept(id, answer).then(() => true);
    const { records } = this.settings;
    const isAccepted = records !== undefined && (await submitAnswer(records, id, answer));
    if (isAccepted && this.#sync) await settledWithin(this.#sync.refresh(id), STORE_WAIT_MS);
    return isAccepted;
  }

  withdrawAll(): void {
    for (const id of this.#requests.keys()) this.#end(id, { type: 'withdrawn' });
  }

  #startSync(): StoreSync<Item> | undefined {
    const { records, maxPending, onStoreError } = this.settings;
    this.#sync ??=
      records &&
      new StoreSync(records, maxPending, {
        onChange: () => this.#publish(),
        onAnswer: (id, { value, token }) => void this.#accept(id, value as Answer, token).catch(onStoreError),
        onOverflow: (id) => this.#end(id, { type: 'overflow' }),
        onRecheck: () => void this.#recheck(() => true).catch(onStoreError),
        beforeStore: async (id) => {
          if (await this.#requests.get(id)?.host?.isPurged()) this.#end(id, { type: 'withdrawn' });
        },
        onError: onStoreError,
      });
    return this.#sync;
  }

  async #accept(id: string, answer: Answer, token?: string): Promise<void> {
    const request = this.#take(id);
    if (!request) return;
    const finish = async (): Promise<PendingOutcome<Answer>> => {
      try {
        if ((await request.onAnswer?.(answer)) && request.isRelated) {
          this.#sync?.requestRecheck(request.isRelated);
          await this.#recheck(request.isRelated);
        }
      } finally {
        await this.#removeFromStore(id, token);
      }
      return { type: 'answered', answer };
    };
    const outcome = finish();
    request.resolve(outcome);
    request.host?.waitUntil(outcome.catch(ignore));
    await outcome;
  }

  #end(id: string, outcome: PendingOutcome<Answer>): void {
    const request = this.#take(id);
    if (!request) return;
    request.resolve(outcome);
    const removal = this.#removeFromStore(id);
    request.host?.waitUntil(removal);
  }

  /** Removes a request from those pending. Every ending goes through here, so only the first one counts. */
  #take(id: string): HeldRequest<Item, Answer> | undefined {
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

  async #recheck(isAffected: (item: Item) => boolean): Promise<void> {
    await Promise.all(
      [...this.#requests].map(async ([id, request]) => {
        const answer = isAffected(request.item) ? await request.recheck?.() : undefined;
        if (answer !== undefined) this.#end(id, { type: 'answered', answer });
      }),
    );
  }

  #publish(): void {
    this.#hasChanged = true;
    this.settings.onChange();
    this.#stopIfIdle();
  }

  #stopIfIdle(): void {
    if (this.#users + this.#requests.size + this.#finishing.size > 0 || this.#sync?.owesReceipt) return;
    this.#sync?.stop();
    this.settings.onIdle();
  }
}
