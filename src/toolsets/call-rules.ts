import type { ToolArguments } from '../contracts/calls.js';
import type { ConfirmationPlugin } from '../contracts/confirmation.js';
import { type ErrorCode, messageOf, type PatchbayError } from '../contracts/errors.js';
import type { RegisteredTool } from '../contracts/events.js';
import type { BindContext, ToolsetOptions } from '../contracts/toolset.js';
import { parametersOf } from '../schema/parameters.js';
import { plainSpelling } from '../support/text/suggest.js';
import { quoted } from '../support/text/text.js';
import type { ToolFilter } from './tool-filter.js';

/** One toolset's confirmation plugins. */
export interface ToolsetConfirmation {
  readonly plugins: readonly ConfirmationPlugin[];
  /** The tool's name in that toolset. */
  readonly name: string;
  /** Identifies the toolset's selectors and overrides. */
  readonly key: string;
}

/** The server's context, which puts its name in an error and removes its secrets. */
interface ErrorSource {
  error(code: ErrorCode, message: string, cause?: unknown): PatchbayError;
}

/** Some servers match names without case, as Go's JSON decoder does, or accept `accountId` for `account_id`. */
const looseSpelling = (name: string): string => plainSpelling(name.toUpperCase());

const parametersBySchema = new WeakMap<object, ReadonlySet<string>>();

function parametersOfTool({ inputSchema }: RegisteredTool): ReadonlySet<string> {
  if (!parametersBySchema.has(inputSchema)) parametersBySchema.set(inputSchema, parametersOf(inputSchema));
  return parametersBySchema.get(inputSchema)!;
}

/** What a toolset and its parents do to each call of one tool. */
export class ToolRules {
  readonly #looseNames: ReadonlySet<string>;

  constructor(
    /** The tool's name in the toolset. */
    readonly name: string,
    /** Values and functions, by parameter. */
    private readonly bound: ReadonlyMap<string, unknown>,
    /** The parameters that the server declares. It is only read if one is bound. */
    private readonly declared: () => ReadonlySet<string>,
    /** A bound parameter that the tool does not have. */
    private readonly missing: string | undefined,
    /** The narrowest toolset's first. */
    readonly confirmations: readonly ToolsetConfirmation[],
  ) {
    this.#looseNames = new Set([...bound.keys()].map(looseSpelling));
  }

  get binds(): boolean {
    return this.bound.size > 0;
  }

  /** A server that ignores an unknown parameter would run the call for any account. */
  assertBindable(server: ErrorSource): void {
    if (this.missing === undefined) return;
    const problem = `its toolset binds ${quoted(this.missing)}, which the tool does not have or a parent toolset binds`;
    throw server.error('INVALID_CONFIG', `The call to ${quoted(this.name)} was not made, because ${problem}.`);
  }

  /** The host's value for each bound parameter. It is a promise only if a function returns one. */
  values(call: BindContext, server: ErrorSource): ToolArguments | Promise<ToolArguments> {
    this.assertBindable(server);
    const names = [...this.bound.keys()];
    const refuse = (name: string, problem: string, cause?: unknown): never => {
      const lead = `The call to ${quoted(this.name)} was denied, because its bound parameter ${quoted(name)}`;
      throw server.error('DENIED', `${lead} ${problem}`, cause);
    };
    const valueOf = (name: string): unknown => {
      const source = this.bound.get(name);
      const fail = (error: unknown): never => refuse(name, `could not be filled in: ${messageOf(error)}`, error);
      try {
        const value: unknown = typeof source === 'function' ? source(call) : source;
        return isThenable(value) ? Promise.resolve(value).catch(fail) : value;
      } catch (error) {
        // A promise, so that the failure of an earlier parameter's promise is handled too.
        return Promise.reject(error).catch(fail);
      }
    };
    const collect = (values: unknown[]): ToolArguments =>
      Object.fromEntries(
        names.map((name, at) => [name, values[at] === undefined ? refuse(name, 'has no value.') : values[at]]),
      );
    const values = names.map(valueOf);
    return values.some(isThenable) ? Promise.all(values).then(collect) : collect(values);
  }

  /** `args` without anything that a server may take for a bound parameter, and then `values`. */
  merge(args: ToolArguments, values: ToolArguments): ToolArguments {
    const isKept = ([name]: [string, unknown]): boolean =>
      !this.bound.has(name) && (this.declared().has(name) || !this.#looseNames.has(looseSpelling(name)));
    return Object.fromEntries([...Object.entries(args).filter(isKept), ...Object.entries(values)]);
  }
}

const isThenable = (value: unknown): boolean => typeof (value as PromiseLike<unknown> | null)?.then === 'function';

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
    const bound = new Map<string, unknown>();
    const confirmations: ToolsetConfirmation[] = [];
    let missing: string | undefined;
    for (const layer of this.#layers) {
      const {
        tool: { name },
        inherited,
        overrides,
      } = layer.filter.apply(tool)!;
      for (const [parameter, source] of overrides.flatMap((position) => [...layer.#values[position]!])) {
        if (!parametersOfTool(inherited).has(parameter)) missing = parameter;
        bound.set(parameter, source);
      }
      if (layer.plugins) confirmations.push({ plugins: layer.plugins, name, key: layer.filter.key });
    }
    return new ToolRules(shown.name, bound, () => parametersOfTool(tool), missing, confirmations);
  }
}
