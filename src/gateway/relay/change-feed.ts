import { auditTime, type Observable, startWith, Subscription } from 'rxjs';
import { SUBSCRIPTION_KEY } from '../../contracts/protocol.js';
import { isRecord } from '../../support/json/json.js';
import { onAbort } from '../../support/async/waiting.js';
import type { Exchange } from '../session/exchange.js';
import type { GatewayState } from './gateway-state.js';
import { invalidParams, type RpcNotification } from '../session/json-rpc.js';
import { withMeta } from '../session/meta.js';
import type { Toolbox } from '../catalogue/toolbox.js';

/** Changes that come together, as when several servers start, cost a client one re-list. */
const COALESCE_MS = 25;
const MAX_WATCHES = 10_000;

const LISTS = ['tools', 'prompts', 'resources'] as const;
type List = (typeof LISTS)[number];

/** `key` is the same for notifications of which only the newest matters. */
type Publish = (notification: RpcNotification, key: unknown) => void;

/** The list changes and resource updates that one session or listen stream hears of. */
export class ChangeFeed {
  readonly #publish: Publish;
  readonly #lists: readonly List[];
  readonly #watches = new Map<string, Subscription>();
  #listChanges = new Subscription();
  #state: GatewayState | undefined;

  constructor(publish: Publish, lists: readonly List[] = LISTS) {
    this.#publish = publish;
    this.#lists = lists;
  }

  /** Takes changes from this state. If it took them from another before, any list may differ. */
  follow(state: GatewayState, toolbox: Toolbox): this {
    if (this.#state === state) return this;
    const isMove = this.#state !== undefined;
    const uris = [...this.#watches.keys()];
    this.close();
    this.#state = state;
    this.#listChanges = new Subscription();
    const { promptChanges$: prompts, resourceChanges$: resources } = state.manager;
    const changes: Record<List, Observable<unknown>> = { tools: toolbox.changes$, prompts, resources };
    for (const list of this.#lists) {
      const notification = { method: `notifications/${list}/list_changed` };
      const announce = (): void => this.#publish(notification, notification);
      this.#listChanges.add(changes[list].pipe(auditTime(COALESCE_MS)).subscribe(announce));
      if (isMove) announce();
    }
    for (const uri of uris) this.watch(uri);
    return this;
  }

  watch(uri: string): void {
    if (this.#watches.has(uri) || !this.#state) return;
    if (this.#watches.size >= MAX_WATCHES) throw invalidParams(`A client can watch at most ${MAX_WATCHES} resources.`);
    // An update may name a part of the resource, but clients look for the very URI that they asked for.
    const notification = { method: 'notifications/resources/updated', params: { uri } };
    const { server, uri: ownUri } = this.#state.uris.locateOrLookUp(uri);
    const updates$ = this.#state.manager.watchResource(ownUri, { server });
    this.#watches.set(
      uri,
      updates$.subscribe(() => this.#publish(notification, notification)),
    );
  }

  unwatch(uri: string): void {
    this.#watches.get(uri)?.unsubscribe();
    this.#watches.delete(uri);
  }

  close(): void {
    this.#listChanges.unsubscribe();
    for (const uri of this.#watches.keys()) this.unwatch(uri);
  }
}

/** Serves a `subscriptions/listen`, which stays open until it is cancelled. */
export async function listen(exchange: Exchange): Promise<undefined> {
  const { notifications: filter } = exchange.params;
  if (!isRecord(filter)) throw invalidParams('The parameter "notifications" must be an object.');
  const lists = LISTS.filter((list) => filter[`${list}ListChanged`] === true);
  const uris = textsIn(filter.resourceSubscriptions).slice(0, MAX_WATCHES);
  const { state, signal } = exchange;
  const taskIds = textsIn(filter.taskIds).slice(0, MAX_WATCHES);
  const found = await Promise.allSettled(taskIds.map((id) => state.tasks.named(exchange, id)));
  const tasks = found.flatMap((lookup) => (lookup.status === 'fulfilled' ? [lookup.value] : []));
  const tagged = ({ method, params }: RpcNotification): RpcNotification => ({
    method,
    params: withMeta(params, { [SUBSCRIPTION_KEY]: exchange.id }),
  });
  const publish: Publish = (notification, key) => exchange.notify(tagged(notification), key);
  const notifications = {
    ...Object.fromEntries(lists.map((list) => [`${list}ListChanged`, true])),
    ...(uris.length > 0 && { resourceSubscriptions: uris }),
    ...(tasks.length > 0 && { taskIds: tasks.map(({ id }) => id) }),
  };
  publish({ method: 'notifications/subscriptions/acknowledged', params: { notifications } }, exchange);

  const feed = new ChangeFeed(publish, lists).follow(state, exchange.toolbox);
  for (const uri of uris) feed.watch(uri);
  const watches = new Subscription(() => feed.close());
  for (const task of tasks) {
    const announce = (): void => publish({ method: 'notifications/tasks', params: task.describe() }, task);
    // It may have changed since the client last asked.
    watches.add(task.changes$.pipe(startWith(undefined)).subscribe(announce));
  }
  onAbort(signal, () => watches.unsubscribe());
}

function textsIn(list: unknown): string[] {
  return Array.isArray(list) ? [...new Set(list.filter((item) => typeof item === 'string'))] : [];
}
