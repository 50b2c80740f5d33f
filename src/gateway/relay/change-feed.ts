import { isDeepStrictEqual } from 'node:util';
import { type Observable, Subscription } from 'rxjs';
import type { McpProvider } from '../../contracts/mcp-provider.js';
import { LIST_KINDS, type ListKind } from '../../contracts/protocol.js';
import type { RpcNotification } from '../../rpc/messages.js';
import { forEachInSlices } from '../../support/async/slices.js';
import { ignore, onAbort } from '../../support/async/waiting.js';
import type { Hold } from '../../support/budget/hold.js';
import { listsAlike } from '../../support/mcp/internals.js';
import type { Toolbox } from '../catalogue/toolbox.js';
import { invalidParams } from '../session/parsing.js';
import type { GatewayState } from './gateway-state.js';

/** Changes within this time, as when several servers start, share one notification. */
const COALESCE_MS = 25;
/** All the watches of a feed move to another manager or toolset in one turn of the event loop. */
export const MAX_WATCHES = 10_000;
const MAX_UNSLICED_WATCHES = 100;
/** The memory that one watch takes in the gateway and the manager, besides its URI. */
const WATCH_BYTES = 12 * 1024;

export const bytesOfWatch = (uri: string): number => WATCH_BYTES + uri.length;

const shownBy = (provider: McpProvider): unknown => [
  provider.tools(),
  provider.tools({ audience: 'app' }),
  provider.servers().map(({ name }) => name),
];

/** Sends list changes and resource updates to one session or listen stream. */
export class ChangeFeed {
  readonly #watches = new Map<string, Subscription>();
  readonly #timers: { [Kind in ListKind]?: NodeJS.Timeout } = {};
  readonly #notifications: { [Kind in ListKind]?: RpcNotification } = {};
  #listChanges = new Subscription();
  #state: GatewayState | undefined;
  #stopFollowing = ignore;
  #hold: Hold | undefined;
  #watchedBytes = 0;

  /** `key` is the same for each change of one list or resource. */
  constructor(
    private readonly publish: (notification: RpcNotification, key: unknown) => void,
    private readonly lists = LIST_KINDS,
  ) {}

  /** Subscribes to `state`. If that has another manager or shows other things, every list is announced as changed. */
  follow(state: GatewayState, toolbox: Toolbox): this {
    const [former, { provider }] = [this.#state, state];
    const hasSameManager = former?.shared === state.shared;
    if (hasSameManager && listsAlike(former.provider, provider)) return this;
    const isChanged = this.#hold && !(hasSameManager && isDeepStrictEqual(shownBy(former.provider), shownBy(provider)));
    this.#hold ??= state.shared.budget.hold();
    this.#leaveState();
    this.#state = state;
    this.#listChanges = new Subscription();
    const { promptChanges$: prompts, resourceChanges$: resources } = provider;
    const changes: Record<ListKind, Observable<unknown>> = { tools: toolbox.changes$, prompts, resources };
    for (const kind of this.lists) {
      this.#listChanges.add(changes[kind].subscribe(() => this.#announceSoon(kind)));
      if (isChanged) this.#announce(kind);
    }
    for (const [uri, watch] of this.#watches) {
      // In this order, the server's subscription goes on without a gap.
      this.#subscribe(state, uri);
      watch.unsubscribe();
    }
    // A session outlasts a manager that its pool closes, and must not keep it in memory.
    this.#stopFollowing = onAbort(state.shared.closed, () => this.#leaveState());
    return this;
  }

  watch(uri: string): void {
    if (this.#watches.has(uri) || !this.#state) return;
    if (this.#watches.size >= MAX_WATCHES) throw invalidParams(`A client can watch at most ${MAX_WATCHES} resources.`);
    this.#hold?.set('bytes', this.#watchedBytes + bytesOfWatch(uri));
    this.#subscribe(this.#state, uri);
    this.#watchedBytes += bytesOfWatch(uri);
  }

  unwatch(uri: string): void {
    this.#watches.get(uri)?.unsubscribe();
    if (this.#watches.delete(uri)) this.#hold?.force('bytes', (this.#watchedBytes -= bytesOfWatch(uri)));
  }

  close(): void {
    for (const timer of Object.values(this.#timers)) clearTimeout(timer);
    this.#leaveState();
    const watches = [...this.#watches.values()];
    this.#watches.clear();
    const unsubscribe = (watch: Subscription): void => watch.unsubscribe();
    if (watches.length > MAX_UNSLICED_WATCHES)
      return void forEachInSlices(watches, unsubscribe).then(() => this.#hold?.release());
    watches.forEach(unsubscribe);
    this.#hold?.release();
  }

  #announceSoon(kind: ListKind): void {
    this.#timers[kind] ??= setTimeout(() => this.#announce(kind), COALESCE_MS);
  }

  #announce(kind: ListKind): void {
    clearTimeout(this.#timers[kind]);
    this.#timers[kind] = undefined;
    const notification = (this.#notifications[kind] ??= { method: `notifications/${kind}/list_changed` });
    this.publish(notification, notification);
  }

  #subscribe({ uris, provider }: GatewayState, uri: string): void {
    // A server's update may name a part of the resource, but clients expect the URI that they subscribed to.
    const notification = { method: 'notifications/resources/updated', params: { uri } };
    const { server, uri: serversUri } = uris.locateOrLookUp(uri);
    const updates$ = provider.watchResource(serversUri, { server });
    this.#watches.set(
      uri,
      updates$.subscribe(() => this.#state && this.publish(notification, notification)),
    );
  }

  #leaveState(): void {
    this.#stopFollowing();
    this.#listChanges.unsubscribe();
    this.#stopFollowing = ignore;
    this.#state = undefined;
  }
}
