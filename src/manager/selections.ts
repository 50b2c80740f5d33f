import { hash } from 'node:crypto';
import { inject, injectable } from 'inversify';
import type { Logger } from 'winston';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import type { ToolsetShape } from '../toolsets/options.js';
import { ToolFilter } from '../toolsets/tool-filter.js';
import { Publisher } from './publisher.js';
import { Selection } from './selection.js';
import { ServerTable } from './server-table.js';
import { unmatchedSelectors } from './unmatched-selectors.js';

const MAX_KEPT_SELECTIONS = 16;
const MAX_REMEMBERED_WARNINGS = 1000;

/**
 * Gives equal toolsets one `Selection`, so that making one for each request repeats no work on lists or search indexes.
 * Only the most recent are kept here. A toolset that is in use holds its own.
 */
@injectable()
export class Selections {
  /** The manager's own. */
  readonly whole: Selection;
  readonly #recent = new Map<string, Selection>();
  readonly #warnings = new Set<string>();

  constructor(
    @inject(ServerTable) private readonly servers: ServerTable,
    @inject(Publisher) private readonly publisher: Publisher,
    @inject(INTERNAL_TOKENS.Logger) private readonly logger: Logger,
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
    dropOldest(this.#recent, MAX_KEPT_SELECTIONS);
    return selection;
  }

  #make(parent: Selection, key: string, shape: ToolsetShape): Selection {
    const { servers, publisher } = this;
    const filter = new ToolFilter(shape, key, parent.filter);
    let checkedAt: number | undefined;
    // A toolset subscribes to nothing, so its selectors are checked at its first use after each change.
    const check = (): void => {
      if (checkedAt === publisher.changeCount) return;
      checkedAt = publisher.changeCount;
      parent.onUse?.();
      for (const message of unmatchedSelectors(filter, servers.entries, publisher)) this.#warnOnce(message);
    };
    return new Selection(servers, publisher, filter, check);
  }

  #warnOnce(message: string): void {
    if (this.#warnings.has(message)) return;
    this.#warnings.add(message);
    dropOldest(this.#warnings, MAX_REMEMBERED_WARNINGS);
    this.logger.warn(message, { topic: 'toolset' });
  }
}

function dropOldest(entries: Set<string> | Map<string, unknown>, limit: number): void {
  if (entries.size > limit) entries.delete(entries.keys().next().value!);
}
