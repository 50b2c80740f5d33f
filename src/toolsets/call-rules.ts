import type { ConfirmationPlugin } from '../contracts/confirmation.js';
import type { RegisteredTool } from '../contracts/events.js';
import type { BindContext, ToolsetOptions } from '../contracts/toolset.js';
import { parametersOf } from '../schema/parameters.js';
import { ignore } from '../support/async/waiting.js';
import { quoted } from '../support/text/text.js';
import { BoundParameters } from './bound-parameters.js';
import type { ToolFilter } from './tool-filter.js';

/** One toolset's confirmation plugins. */
export interface ToolsetConfirmation {
  readonly plugins: readonly ConfirmationPlugin[];
  /** The tool's name in that toolset. */
  readonly name: string;
  /** Identifies the toolset's selectors and overrides. */
  readonly key: string;
}

/** What a toolset and its parents do to each call of one tool. */
export interface ToolRules {
  /** The tool as the toolset shows it. */
  readonly shown: RegisteredTool;
  readonly bound: BoundParameters | undefined;
  /** The narrowest toolset's first. */
  readonly confirmations: readonly ToolsetConfirmation[];
}

const parametersBySchema = new WeakMap<object, ReadonlySet<string>>();

function parametersOfTool({ inputSchema }: RegisteredTool): ReadonlySet<string> {
  if (!parametersBySchema.has(inputSchema)) parametersBySchema.set(inputSchema, parametersOf(inputSchema));
  return parametersBySchema.get(inputSchema)!;
}

/** The part of a toolset that equal toolsets do not share: its bound values, context and confirmation. */
export class CallRules {
  readonly context: unknown;
  /** This toolset's rules, and then each parent's. */
  readonly #layers: readonly CallRules[];
  /** By the position of their override. */
  readonly #values: readonly ReadonlyMap<string, unknown>[];
  #byTool: WeakMap<RegisteredTool, ToolRules | undefined> | undefined;

  constructor(
    readonly filter: ToolFilter,
    { overrides = [], context }: ToolsetOptions,
    readonly plugins: readonly ConfirmationPlugin[] | undefined,
    parent: CallRules | undefined,
  ) {
    this.#layers = parent ? [this, ...parent.#layers] : [this];
    this.context = context === undefined ? parent?.context : context;
    this.#values = overrides.map(({ bind = {} }) => new Map(Object.entries(bind)));
  }

  /** Data that is equal for toolsets with the same selectors, overrides and plain bound values. */
  get identity(): unknown {
    return [this.filter.key, this.#layers.map((layer) => layer.#values.map(Object.fromEntries))];
  }

  /** Whether a plugin is in the confirmation of this toolset or of a parent. */
  asks(plugin: ConfirmationPlugin): boolean {
    return this.#layers.some(({ plugins }) => plugins?.includes(plugin));
  }

  /** Every bound value, by its override and parameter. That of a function which fails is `undefined`. */
  async allValues(call: BindContext): Promise<Record<string, unknown>> {
    const valueOf = async (source: unknown): Promise<unknown> => (typeof source === 'function' ? source(call) : source);
    const entries = this.#layers.flatMap((layer, depth) =>
      layer.#values.flatMap((values, position) =>
        [...values].map(async ([name, source]) => [
          `${depth}/${position}/${name}`,
          await valueOf(source).catch(ignore),
        ]),
      ),
    );
    return Object.fromEntries(await Promise.all(entries));
  }

  /** Takes a tool as the manager has it. `undefined` if the toolset hides it. */
  for(tool: RegisteredTool): ToolRules | undefined {
    this.#byTool ??= new WeakMap();
    let rules = this.#byTool.get(tool);
    if (!rules) this.#byTool.set(tool, (rules = this.#rulesFor(tool)));
    return rules;
  }

  #rulesFor(tool: RegisteredTool): ToolRules | undefined {
    const shown = this.filter.apply(tool)?.tool;
    if (!shown) return undefined;
    const sources = new Map<string, unknown>();
    const confirmations: ToolsetConfirmation[] = [];
    let conflict: string | undefined;
    for (const layer of this.#layers) {
      const filtered = layer.filter.apply(tool)!;
      for (const [name, source] of filtered.overrides.flatMap((position) => [...layer.#values[position]!])) {
        if (!parametersOfTool(tool).has(name)) conflict = `The tool has no parameter ${quoted(name)} to bind.`;
        else if (!parametersOfTool(filtered.inherited).has(name))
          conflict = `A parent toolset already binds ${quoted(name)}.`;
        sources.set(name, source);
      }
      if (layer.plugins)
        confirmations.push({ plugins: layer.plugins, name: filtered.tool.name, key: layer.filter.key });
    }
    const bound =
      sources.size > 0 ? new BoundParameters(shown.name, sources, parametersOfTool(tool), conflict) : undefined;
    return { shown, bound, confirmations };
  }
}
