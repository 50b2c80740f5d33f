import { AsyncResource } from 'node:async_hooks';
import { inject, injectable } from 'inversify';
import { defer, distinctUntilChanged, filter, map, merge, type Observable } from 'rxjs';
import type { Change, RegisteredTool, ServerStatus } from '../contracts/events.js';
import type { Toolset } from '../contracts/toolset.js';
import { type ById } from '../registry/registry.js';
import { changeBetween } from '../support/mcp/changes.js';
import { copyJson, isSameList } from '../support/json/json.js';
import { Publisher } from './publisher.js';
import type { Selection } from './selection.js';
import { Streams } from './streams.js';
import { ToolLookup } from './tool-lookup.js';

export type ProviderStreams = Pick<
  Toolset,
  'tools$' | 'servers$' | 'toolChanges$' | 'promptChanges$' | 'resourceChanges$' | 'logs$'
>;

const NO_ITEMS: ById<never> = new Map<string, never>();

/** The streams of a manager or a toolset. A toolset's emit only when what it shows has changed. */
@injectable()
export class SelectionStreams {
  constructor(
    @inject(Streams) private readonly streams: Streams,
    @inject(Publisher) private readonly publisher: Publisher,
    @inject(ToolLookup) private readonly lookup: ToolLookup,
  ) {}

  of(selection: Selection): ProviderStreams {
    const { streams, publisher } = this;
    const tools$ = this.#tools(selection);
    const servers$ = streams.servers.observe(() => publisher.statuses);
    const logs$ = streams.logs.observe();
    const { filter: toolFilter } = selection;
    if (!toolFilter) {
      const [toolChanges$, promptChanges$] = [streams.toolChanges.observe(), streams.promptChanges.observe()];
      return {
        tools$,
        servers$,
        toolChanges$,
        promptChanges$,
        resourceChanges$: streams.resourceChanges.observe(),
        logs$,
      };
    }
    const ifShown =
      <Item>(itemsOf: (server: string) => ById<Item>) =>
      (server: string): ById<Item> =>
        selection.shows(server) ? itemsOf(server) : NO_ITEMS;
    const shownStatuses = (): ServerStatus[] => publisher.statuses.filter(({ name }) => selection.shows(name));
    return {
      tools$: tools$.pipe(distinctUntilChanged(isSameList)),
      servers$: merge(streams.published.observe(), servers$).pipe(map(shownStatuses), distinctUntilChanged(isSameList)),
      toolChanges$: this.#changes(
        selection,
        (server) => selection.toolsOf(server),
        (tool) => tool,
      ),
      promptChanges$: this.#changes(
        selection,
        ifShown((server) => publisher.prompts.entriesOf(server)),
        publisher.prompts.copyOf,
      ),
      resourceChanges$: this.#changes(
        selection,
        ifShown((server) => publisher.resourcesOf(server)),
        copyJson,
      ),
      // A server's log may be about any call, such as one to a hidden tool or for another account.
      logs$: logs$.pipe(filter(({ server }) => toolFilter.coversAllCalls(server) && selection.shows(server))),
    };
  }

  #tools(selection: Selection): Observable<readonly RegisteredTool[]> {
    const { streams, publisher, lookup } = this;
    return defer(() => {
      publisher.releaseHeld(selection.candidates());
      // Bound to the subscriber's async context, so that it gets its own private lists.
      const ownTools = AsyncResource.bind((published: readonly RegisteredTool[]) =>
        lookup.hasPerCallerTools ? lookup.known(selection, {}) : selection.presentAll(published),
      );
      return streams.tools.observe(() => publisher.tools.all).pipe(map(ownTools));
    });
  }

  /**
   * Compares what is shown of a server with what was shown before. Filtering the manager's events would not do: an item
   * can enter or leave a toolset when only a tool's annotations change.
   */
  #changes<Item>(
    selection: Selection,
    itemsOf: (server: string) => ById<Item>,
    copyOf: (item: Item) => Item,
  ): Observable<Change<Item>> {
    return defer(() => {
      const last = new Map(selection.shown().map(({ name }) => [name, itemsOf(name)]));
      const changeOf = (server: string): Change<Item> | undefined => {
        selection.refresh();
        const [before, after] = [last.get(server) ?? NO_ITEMS, itemsOf(server)];
        if (after.size > 0) last.set(server, after);
        else last.delete(server);
        return before === after ? undefined : changeBetween(server, before, after, copyOf);
      };
      return this.streams.published.observe().pipe(
        map(changeOf),
        filter((change) => change !== undefined),
      );
    });
  }
}
