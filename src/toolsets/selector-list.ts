import type { Globs, ToolSelector } from '../contracts/confirmation.js';
import type { RegisteredTool } from '../contracts/events.js';
import { matchesSelector } from '../support/mcp/selectors.js';
import { isExactName } from './options.js';

interface IndexedSelector {
  readonly position: number;
  /** The selector, with one of its `tool` globs. */
  readonly selector: ToolSelector;
}

/** Selectors by the tool names that they spell out, so that a long list of names costs a tool no more than a short one. */
export class SelectorList {
  readonly #byName = new Map<string, IndexedSelector[]>();
  readonly #withGlobs: IndexedSelector[] = [];

  constructor(
    selectors: readonly ToolSelector[],
    private readonly trustedServers: Globs | undefined,
  ) {
    for (const [position, { server, tool: globs, annotations }] of selectors.entries()) {
      for (const tool of [globs].flat()) {
        if (isExactName(tool) && !this.#byName.has(tool)) this.#byName.set(tool, []);
        const list = isExactName(tool) ? this.#byName.get(tool)! : this.#withGlobs;
        list.push({ position, selector: { server, tool, annotations } });
      }
    }
  }

  /** The positions of the selectors that match the tool under any of these names, in order. */
  matching(tool: RegisteredTool, names: readonly string[]): number[] {
    const positions: number[] = [];
    for (const list of [this.#withGlobs, ...names.map((name) => this.#byName.get(name))]) {
      for (const { position, selector } of list ?? []) {
        if (!positions.includes(position) && matchesSelector(selector, tool, names, this.trustedServers))
          positions.push(position);
      }
    }
    return positions.sort((a, b) => a - b);
  }
}
