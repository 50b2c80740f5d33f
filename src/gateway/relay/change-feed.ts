import { auditTime, type Observable, Subscription } from 'rxjs';
import { LIST_KINDS, type ListKind } from '../../contracts/protocol.js';
import type { RpcNotification } from '../../rpc/messages.js';
import type { Toolbox } from '../catalogue/toolbox.js';
import { invalidParams } from '../session/parsing.js';
import type { GatewayState } from './gateway-state.js';

/** Changes within this time, as when several servers start, share one notification. */
const COALESCE_MS = 25;
export const MAX_WATCHES = 10_000;

/** Sends list changes and resource updates to one session or listen stream. */
export class ChangeFeed {
  readonly #watches = new Map<string, Subscription>();
  #listChanges = new Subscription();
  #state: GatewayState | undefined;

  /** `key` is the same for each change of one list or resource. */
  constructor(
    private readonly publish: (notification: RpcNotification, key: unknown) => void,
    private readonly lists = LIST_KINDS,
  ) {}

  /** Subscribes to `state`. If that replaces another, every list is announced as changed. */
  follow(state: GatewayState, toolbox: Toolbox): this {
    if (this.#state === state) return this;
    const isReplacement = this.#state !== undefined;
    const uris = [...this.#watches.keys()];
    this.close();
    this.#state = state;
    this.#listChanges = new Subscription();
    const { promptChanges$: prompts, resourceChanges$: resources } = state.provider;
    const changes: Record<ListKind, Observable<unknown>> = { tools: toolbox.changes$, prompts, resources };
    for (const list of this.lists) {
      const notification = { method: `notifications/${list}/list_changed` };
      const announce = (): void => this.publish(notification, notification);
      this.#listChanges.add(changes[list].pipe(auditTime(COALESCE_MS)).subscribe(announce));
      if (isReplacement) announce();
    }
    for (const uri of uris) this.watch(uri);
    return this;
  }

  watch(uri: string): void {
    if (this.#watches.has(uri) || !this.#state) return;
    if (this.#watches.size >= MAX_WATCHES) throw invalidParams(`A client can watch at most ${MAX_WATCHES} resources.`);
    // A server's update may name a part of the resource, but clients expect the URI that they subscribed to.
    const notification = { method: 'notifications/resources/updated', params: { uri } };
    const { server, uri: serversUri } = this.#state.uris.locateOrLookUp(uri);
    const updates$ = this.#state.provider.watchResource(serversUri, { server });
    const subscription = updates$.subscribe(() => this.publish(notification, notification));
    this.#watches.set(uri, subscription);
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
