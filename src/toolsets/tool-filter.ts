import type { Globs, ToolSelector } from '../contracts/confirmation.js';
import type { RegisteredTool } from '../contracts/events.js';
import type { NameTable } from '../registry/names.js';
import { spellTool } from '../registry/spelling.js';
import { withoutParameters } from '../schema/parameters.js';
import { givenNames, localNameOf } from '../support/mcp/providers.js';
import { matchesGlobs, matchesSelector } from '../support/mcp/selectors.js';
import { isVisibleTo } from '../support/mcp/visibility.js';
import { isExactName, type OverrideShape, type ToolsetShape } from './options.js';
import { SelectorList } from './selector-list.js';

export type SelectorKind = 'include' | 'exclude' | 'overrides';

/** A tool that a filter lets through. */
export interface FilteredTool {
  /** As the toolset shows it. */
  readonly tool: RegisteredTool;
  /** As the parent toolset, or the manager, shows it. */
  readonly inherited: RegisteredTool;
  /** The positions of the overrides that apply to it. */
  readonly overrides: readonly number[];
}

/** The tool that an override has renamed, by the name that the override uses for it. */
export interface RenamedTool {
  readonly server: string;
  readonly tool: string;
}

const takesAnyTool = ({ tool, annotations }: ToolSelector): boolean =>
  annotations === undefined && [tool ?? '*'].flat().includes('*');

/** Decides which of a manager's tools a toolset has, and how it shows them. It knows no bound value and does no I/O. */
export class ToolFilter {
  /** Whether this filter or a parent gives any tool a name. */
  readonly renames: boolean;
  readonly trustedServers: Globs | undefined;
  readonly #include: SelectorList | undefined;
  readonly #exclude: SelectorList;
  readonly #overrides: SelectorList;
  readonly #renamed = new Map<string, RenamedTool>();
  /** So that a changed tool stays the same object. */
  readonly #changed = new WeakMap<RegisteredTool, FilteredTool>();

  constructor(
    readonly shape: ToolsetShape,
    /** A hash of this shape and the parents' shapes, which is the same in every process. */
    readonly key: string,
    readonly parent: ToolFilter | undefined,
    private readonly managerNames: Pick<NameTable, 'ownerOf'>,
  ) {
    const { include, exclude = [], overrides = [], trustedServers = parent?.trustedServers } = shape;
    this.trustedServers = trustedServers;
    this.#include = include && new SelectorList(include, trustedServers);
    this.#exclude = new SelectorList(exclude, trustedServers);
    this.#overrides = new SelectorList(overrides, trustedServers);
    for (const { name, server, tool } of overrides)
      if (name !== undefined) this.#renamed.set(name, { server, tool } as RenamedTool);
    this.renames = this.#renamed.size > 0 || Boolean(parent?.renames);
  }

  /** Takes a tool as the manager shows it. `undefined` if the toolset hides it. */
  apply(tool: RegisteredTool): FilteredTool | undefined {
    const known = this.#changed.get(tool);
    if (known) return known;
    const inherited = this.parent ? this.parent.apply(tool)?.tool : tool;
    if (!inherited || this.#include?.matching(tool, this.#namesFor('include', tool, inherited)).length === 0)
      return undefined;
    const names = this.#namesFor('exclude', tool, inherited);
    if (this.#exclude.matching(tool, names).length > 0) return undefined;
    const overrides = this.#overrides.matching(tool, names);
    const filtered = { tool: this.#overridden(inherited, overrides), inherited, overrides };
    if (filtered.tool !== inherited) this.#changed.set(tool, filtered);
    return filtered;
  }

  /** Whether one of this filter's selectors matches a tool of the manager, whatever the others say. */
  matches(kind: SelectorKind, selector: ToolSelector, tool: RegisteredTool): boolean {
    const inherited = this.parent ? this.parent.apply(tool)?.tool : tool;
    if (!inherited) return false;
    return matchesSelector(selector, tool, this.#namesFor(kind, tool, inherited), this.trustedServers);
  }

  /** Where a name that an override gave leads, through the parents' overrides too. */
  renamed(name: string): RenamedTool | undefined {
    const own = this.#renamed.get(name);
    const inherited = this.parent?.renamed(own?.tool ?? name);
    return own && inherited?.server !== own.server ? own : inherited;
  }

  /** `false` if the server can have no tool in the set, whatever it lists. */
  mayInclude(server: string): boolean {
    const isIncluded = this.#selectorsOf('include', server)?.length !== 0;
    const isExcluded = this.#selectorsOf('exclude', server)?.some(takesAnyTool);
    return isIncluded && !isExcluded && (this.parent?.mayInclude(server) ?? true);
  }

  /** Whether a server counts as shown while its tools are unknown: the set names it, or takes all of its tools. */
  expects(server: string): boolean {
    const included = this.#selectorsOf('include', server);
    const isNamed = included?.some((selector) => [selector.server].flat().some((n) => isExactName(n) && n === server));
    return this.mayInclude(server) && (isNamed || this.#takesAll(server)) && (this.parent?.expects(server) ?? true);
  }

  /** Whether every call to the server could have been made through this toolset. */
  coversAllCalls(server: string): boolean {
    const binds = this.shape.overrides?.some((each) => each.bound.length > 0 && matchesGlobs(server, each.server));
    return !binds && this.#takesAll(server) && (this.parent?.coversAllCalls(server) ?? true);
  }

  #takesAll(server: string): boolean {
    const isIncluded = this.#selectorsOf('include', server)?.some(takesAnyTool) ?? true;
    return isIncluded && !this.#selectorsOf('exclude', server)?.length;
  }

  #selectorsOf(kind: 'include' | 'exclude', server: string): ToolSelector[] | undefined {
    return this.shape[kind]?.filter((selector) => matchesGlobs(server, selector.server));
  }

  /**
   * Including `read*` must not include `reader__delete`, so `include` knows only the names that the server or the host
   * chose. An exclusion or a bound parameter holds under any name.
   */
  #namesFor(kind: SelectorKind, { name, originalName }: RegisteredTool, inherited: RegisteredTool): string[] {
    if (kind !== 'include') return [originalName, name, inherited.name];
    return this.#isGiven(inherited.name, inherited) ? [originalName, inherited.name] : [originalName];
  }

  #isGiven(name: string, { server }: RegisteredTool): boolean {
    return this.parent?.renamed(name)?.server === server;
  }

  #overridden(inherited: RegisteredTool, positions: readonly number[]): RegisteredTool {
    const overrides = positions.map((position) => this.shape.overrides![position]!);
    const name = this.#nameOf(inherited, overrides);
    if (name === undefined && overrides.length === 0) return inherited;
    const description = overrides.findLast((override) => override.description !== undefined)?.description;
    const examples = overrides.flatMap((override) => override.examples ?? []);
    const bound = overrides.flatMap((override) => override.bound);
    const tool: RegisteredTool = {
      ...inherited,
      ...(name !== undefined && { name }),
      ...(description !== undefined && { description }),
      ...(examples.length > 0 && { exampleQueries: examples.concat(inherited.exampleQueries ?? []) }),
      ...(bound.length > 0 && { inputSchema: withoutParameters(inherited.inputSchema, bound) }),
    };
    givenNames.set(tool, name ?? localNameOf(inherited));
    return tool;
  }

  /** An override's name is kept for its tool even while that is not listed, so that it never leads to another. */
  #nameOf(inherited: RegisteredTool, overrides: readonly OverrideShape[]): string | undefined {
    // An MCP App's view calls its tools by their original names.
    if (!isVisibleTo('model', inherited)) return undefined;
    const { name, server, originalName } = inherited;
    const renaming = overrides.findLast(
      (override) => override.name !== undefined && !this.#meansAnotherTool(override.tool as string, inherited),
    );
    if (renaming) return renaming.name;
    const isTaken = this.#renamed.has(name) || this.#renamed.get(localNameOf(inherited))?.server === server;
    // The hash keeps the new name apart from every name that a server has chosen.
    return isTaken ? spellTool(`${server}__${originalName}`, [this.key, server, originalName]) : undefined;
  }

  /** A parent or the manager may have given a tool's original name to another tool of its server, which then comes first. */
  #meansAnotherTool(name: string, inherited: RegisteredTool): boolean {
    if (name === inherited.name) return false;
    if (this.#isGiven(name, inherited)) return true;
    const owner = this.managerNames.ownerOf(name);
    return owner?.server === inherited.server && owner.originalName !== inherited.originalName;
  }
}
