import { INVALID_PARAMS, ProtocolError, type ServerEvent } from '@modelcontextprotocol/server';
import { auditTime, map, merge, type Observable, Subscription } from 'rxjs';
import { isRecord } from '../support/json.js';
import type { Hub } from './hub.js';

/** Changes that come together, as when several servers start, cost a client one re-list. */
const COALESCE_MS = 25;
const MOST_WATCHES = 10_000;

/** The list changes and resource updates that one client hears of. */
export class ChangeFeed {
  readonly #hub: Hub;
  readonly #publish: (event: ServerEvent) => void;
  readonly #lists: Subscription;
  readonly #watches = new Map<string, Subscription>();

  constructor(hub: Hub, toolChanges$: Observable<unknown>, publish: (event: ServerEvent) => void) {
    this.#hub = hub;
    this.#publish = publish;
    const announce = (changes$: Observable<unknown>, event: ServerEvent): Observable<ServerEvent> =>
      changes$.pipe(
        auditTime(COALESCE_MS),
        map(() => event),
      );
    this.#lists = merge(
      announce(toolChanges$, { kind: 'tools_list_changed' }),
      announce(hub.manager.promptChanges$, { kind: 'prompts_list_changed' }),
      announce(hub.manager.resourceChanges$, { kind: 'resources_list_changed' }),
    ).subscribe(publish);
  }

  watch(uri: string): void {
    if (this.#watches.has(uri) || this.#lists.closed) return;
    if (this.#watches.size >= MOST_WATCHES)
      throw new ProtocolError(INVALID_PARAMS, `A client can watch at most ${MOST_WATCHES} resources.`);
    // An update may name a part of the resource, but a listen stream passes only the very URIs in its filter.
    const next = (): void => this.#publish({ kind: 'resource_updated', uri });
    const updates$ = this.#hub.manager.watchResource(uri, { server: this.#hub.ownerOf(uri)?.name });
    this.#watches.set(uri, updates$.subscribe(next));
  }

  unwatch(uri: string): void {
    this.#watches.get(uri)?.unsubscribe();
    this.#watches.delete(uri);
  }

  /** Watches what these `subscriptions/listen` requests ask for, and nothing else. */
  watchFor(listens: Iterable<unknown>): void {
    const wanted = new Set([...new Set([...listens].flatMap(urisIn))].slice(0, MOST_WATCHES));
    for (const uri of this.#watches.keys()) if (!wanted.has(uri)) this.unwatch(uri);
    for (const uri of wanted) this.watch(uri);
  }

  close(): void {
    this.#lists.unsubscribe();
    this.watchFor([]);
  }
}

export function isListen(message: unknown): message is { id: unknown } {
  return isRecord(message) && message.method === 'subscriptions/listen';
}

function urisIn(listen: unknown): string[] {
  const filter = isRecord(listen) && isRecord(listen.params) ? listen.params.notifications : undefined;
  const uris: unknown = isRecord(filter) ? filter.resourceSubscriptions : undefined;
  return Array.isArray(uris) ? uris.filter((uri) => typeof uri === 'string') : [];
}
