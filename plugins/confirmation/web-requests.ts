import { randomUUID } from 'node:crypto';
import { distinctUntilChanged, Observable } from 'rxjs';
import type { Logger } from 'winston';
import {
  checkOptions,
  type HandlerContext,
  MAX_TIMER_MS,
  messageOf,
  PatchbayError,
  type PluginLogger,
  pluginLogger,
  type Rules,
  rules,
  storeOfTenant,
  type StorePlugin,
} from '../../src/plugin/index.js';
import { KeyedListeners } from '../shared/keyed-listeners.js';
import { type PendingItem, PendingRecords } from './pending-records.js';
import { type AnswerHooks, type PendingOutcome, TenantList } from './tenant-list.js';

export interface PendingListOptions {
  /** Lets every replica that shares the store watch and answer. Without it, requests stay in this process. */
  readonly store?: StorePlugin;
  /** How long a request waits for its answer, in milliseconds. By default, five minutes. */
  readonly timeout?: number;
  /** The limit on one tenant's pending requests. Any further one is refused at once. By default, 100. */
  readonly maxPending?: number;
  /** Gets a warning when the store fails. By default, warnings go to stderr. */
  readonly logger?: Logger;
  /** Picks, from a call's `context`, the JSON data that a page and the store may see. By default, they see none. */
  showContext?(this: void, context: unknown): unknown;
}

const OPTION_RULES: Rules<PendingListOptions> = {
  store: rules.store,
  timeout: rules.duration,
  maxPending: rules.count,
  logger: rules.logger,
  showContext: rules.function,
};

interface WebRequestLabels {
  /** The public class, for messages. */
  readonly className: string;
  /** What a pending request is called in messages. */
  readonly noun: string;
  /** The prefix of the stored records' kinds. */
  readonly kind: string;
}

const NONE = Object.freeze([]);

/**
 * Requests that wait for a user's answer, by tenant: the base of `WebApprovals` and `WebQuestions`. Applications extend
 * those, so no protected member has a name that theirs are likely to have, such as `logger`.
 */
export abstract class WebRequests<Item extends PendingItem, Answer> implements AsyncDisposable {
  protected readonly requestSettings: { timeout: number; maxPending: number; logger: PluginLogger };
  readonly #labels: WebRequestLabels;
  readonly #options: PendingListOptions;
  /** Has an entry only for tenants with a request or a watcher on this replica. */
  readonly #lists = new Map<string | undefined, TenantList<Item, Answer>>();
  readonly #listeners = new KeyedListeners<string | undefined>();
  #isClosed = false;

  constructor(labels: WebRequestLabels, options: PendingListOptions) {
    checkOptions(labels.className, options, OPTION_RULES);
    const { timeout = 300_000, maxPending = 100, logger = pluginLogger() } = options;
    this.requestSettings = { timeout: Math.min(timeout, MAX_TIMER_MS), maxPending, logger };
    this.#labels = labels;
    this.#options = options;
  }

  /** The tenant's pending requests, oldest first. Other replicas' are included only while the tenant is watched. */
  pending(tenant?: string): readonly Item[] {
    const items = this.#isClosed ? undefined : this.#lists.get(tenant)?.items;
    return items?.length ? items : NONE;
  }

  /** Emits the pending requests, and again after each change. It never errors, and completes on `close()`. */
  watch(tenant?: string): Observable<readonly Item[]> {
    return new Observable<readonly Item[]>((subscriber) => {
      const emit = (): void => {
        subscriber.next(this.pending(tenant));
        if (this.#isClosed) subscriber.complete();
      };
      const start = (): void => {
        subscriber.add(this.#listeners.add(tenant, emit));
        emit();
      };
      if (!this.#options.store || this.#isClosed) return start();
      const list = this.#listOf(tenant);
      subscriber.add(list.retain());
      void list.refresh().then(start);
    }).pipe(distinctUntilChanged());
  }

  /** Denies or cancels this replica's pending requests and any later ones, and completes the streams. */
  close(): void {
    this.#isClosed = true;
    for (const list of this.#lists.values()) list.withdrawAll();
    this.#listeners.notifyAll();
  }

  /** Resolves when the store no longer lists the requests that have ended here. Await it before closing the store. */
  async flush(): Promise<void> {
    await Promise.all([...this.#lists.values()].map((list) => list.refresh()));
  }

  [Symbol.asyncDispose](): Promise<void> {
    this.close();
    return this.flush();
  }

  protected async holdRequest(
    { tenant, context, signal, host }: Pick<HandlerContext, 'tenant' | 'context' | 'signal' | 'host'>,
    fields: Omit<Item, keyof PendingItem>,
    hooks?: AnswerHooks<Item, Answer>,
  ): Promise<PendingOutcome<Answer>> {
    if (this.#isClosed || signal.aborted) return { type: 'withdrawn' };
    const expiresAt = Date.now() + this.requestSettings.timeout;
    const item = asPlainJson({ id: randomUUID(), ...fields, context: this.#shownContext(context), expiresAt }) as Item;
    return this.#use(tenant, (list) => list.ask(item, { ...hooks, signal, host }));
  }

  protected async findRequest(id: string, tenant: string | undefined): Promise<Item> {
    return (await this.#use(tenant, (list) => list.find(id))) ?? this.#notFound();
  }

  protected async answerRequest(id: string, answer: Answer, tenant: string | undefined): Promise<void> {
    if (!(await this.#use(tenant, (list) => list.answer(id, answer)))) this.#notFound();
  }

  /** The result of `showContext`. If that fails, the request is shown with no context. */
  #shownContext(context: unknown): unknown {
    try {
      const shown = context === undefined ? undefined : this.#options.showContext?.(context);
      if (shown === undefined || isJsonData(shown)) return shown;
      throw new TypeError('It must return plain JSON data.');
    } catch (error) {
      const problem = `The showContext of ${this.#labels.className} failed, so none is shown`;
      this.requestSettings.logger.warn(`${problem}: ${messageOf(error)}`);
      return undefined;
    }
  }

  #use<T>(tenant: string | undefined, work: (list: TenantList<Item, Answer>) => Promise<T>): Promise<T> {
    const list = this.#listOf(tenant);
    const release = list.retain();
    return work(list).catch(explainTimeout).finally(release);
  }

  #listOf(tenant: string | undefined): TenantList<Item, Answer> {
    const known = this.#lists.get(tenant);
    if (known) return known;
    const { kind, className } = this.#labels;
    const { maxPending, logger } = this.requestSettings;
    const whole = this.#options.store;
    const store = whole && (tenant === undefined ? whole : storeOfTenant(whole, tenant));
    const list: TenantList<Item, Answer> = new TenantList({
      maxPending,
      records: store && new PendingRecords<Item>(kind, { store, logger }),
      onChange: () => this.#listeners.notify(tenant),
      onStoreError: (error) => logger.warn(`${className} cannot reach the other replicas for now: ${messageOf(error)}`),
      onIdle: () => this.#lists.get(tenant) === list && this.#lists.delete(tenant),
    });
    this.#lists.set(tenant, list);
    return list;
  }

  #notFound(): never {
    const message = `No ${this.#labels.noun} with this id is waiting. It may have been answered, withdrawn or timed out.`;
    throw new PatchbayError('NOT_FOUND', message);
  }
}

/** The reason of `AbortSignal.timeout`, with which a wait for a store's lock ends, does not say what took too long. */
function explainTimeout(cause: unknown): never {
  if (!(cause instanceof Error) || cause.name !== 'TimeoutError') throw cause;
  const message = `The store did not respond, or did not grant a lock, in time (${cause.message}). Check the store.`;
  throw new PatchbayError('TIMEOUT', message, { cause });
}

/** A copy that any JSON library can carry. A `bigint` becomes a string of its digits, since a browser would round it. */
function asPlainJson(value: object): unknown {
  return JSON.parse(JSON.stringify(value, (_, part: unknown) => (typeof part === 'bigint' ? String(part) : part)));
}

/** Whether a value is plain JSON data at every depth. A request object or a database handle must not reach a page. */
function isJsonData(value: unknown, parents: readonly object[] = []): boolean {
  if (value === null || ['string', 'boolean', 'bigint'].includes(typeof value) || Number.isFinite(value)) return true;
  if (typeof value !== 'object' || parents.includes(value)) return false;
  const isPlain = Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value));
  const path = [...parents, value];
  return isPlain && Object.values(value).every((part) => part === undefined || isJsonData(part, path));
}
