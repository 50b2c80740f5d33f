import { hash } from 'node:crypto';
import { inject, injectable } from 'inversify';
import type { ToolsetShape } from '../toolsets/options.js';
import { ToolFilter } from '../toolsets/tool-filter.js';
import { Publisher } from './publisher.js';
import { Selection } from './selection.js';
import { SelectorCheck } from './selector-check.js';
import { ServerTable } from './server-table.js';

const MAX_KEPT_SELECTIONS = 16;

/**
 * Gives equal toolsets one `Selection`, so that making one for each request repeats no work on lists or search indexes.
 * Only the most recent are kept here. A toolset that is in use holds its own.
 */
@injectable()
export class Selections {
  /** The manager's own. */
  readonly whole: Selection;
  readonly #recent = new Map<string, Selection>();

  constructor(
    @inject(ServerTable) private readonly servers: ServerTable,
    @inject(Publisher) private readonly publisher: Publisher,
    @inject(SelectorCheck) private readonly selectorCheck: SelectorCheck,
  ) {
    this.whole = new Selection(servers, publisher);
  }

  narrow(parent: Selection, shape: ToolsetShape): Selection {
    const json = JSON.stringify(shape);
    const key = hash('sha256', (parent.filter?.key ?? '') + json);
    // Parsed again, so that a later change to the caller's lists has no effect.
    const selection = this.#recent.get(key) ?? this.#make(parent, key, JSON.parse(json) as ToolsetShape);
    this.#recent.delete(key);
    this.#recent.set(key, selection);
    if (this.#recent.size > MAX_KEPT_SELECTIONS) this.#recent.delete(this.#recent.keys().next().value!);
    return selection;
  }

  #make(parent: Selection, key: string, shape: ToolsetShape): Selection {
    const { servers, publisher } = this;
    const filter = new ToolFilter(shape, key, parent.filter, publisher.tools.nameTable);
    return new Selection(servers, publisher, filter, () => {
      parent.refresh();
      this.selectorCheck.run(filter);
    });
  }
}
