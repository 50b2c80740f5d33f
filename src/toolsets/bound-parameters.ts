import type { ToolArguments } from '../contracts/calls.js';
import { type ErrorCode, messageOf, type PatchbayError } from '../contracts/errors.js';
import type { BindContext } from '../contracts/toolset.js';
import { plainSpelling } from '../support/text/suggest.js';
import { quoted } from '../support/text/text.js';

/** The server's context, which puts its name in an error and removes its secrets. */
interface ErrorSource {
  error(code: ErrorCode, message: string, cause?: unknown): PatchbayError;
}

/** Some servers match names without case, as Go's JSON decoder does, or accept `accountId` for `account_id`. */
const looseSpelling = (name: string): string => plainSpelling(name.toUpperCase());

const isThenable = (value: unknown): boolean => typeof (value as PromiseLike<unknown> | null)?.then === 'function';

/** Only the host can act on `details`. As the error's cause, they go to its log, and no model is shown them. */
const forHost = (server: ErrorSource, code: ErrorCode, lead: string, details: string): PatchbayError =>
  server.error(code, `${lead} ${details}`, new Error(details));

/** The parameters of one tool that a toolset and its parents fill in. */
export class BoundParameters {
  readonly #names: readonly string[];

  constructor(
    /** The tool's name in the toolset. */
    private readonly tool: string,
    /** The value or function of each. */
    private readonly sources: ReadonlyMap<string, unknown>,
    /** All the parameters that the server declares. */
    private readonly declared: ReadonlySet<string>,
    /** Why one of them cannot be bound. */
    private readonly conflict: string | undefined,
  ) {
    this.#names = [...sources.keys()];
  }

  /** A server that ignores an unknown parameter would run the call for any account. */
  assertPresent(server: ErrorSource): void {
    if (this.conflict === undefined) return;
    const lead = `The call to ${quoted(this.tool)} was not made, because its toolset does not fit the tool.`;
    throw forHost(server, 'INVALID_CONFIG', lead, this.conflict);
  }

  /** The host's value for each parameter. It is a promise only if a function returns one or fails. */
  values(call: BindContext, server: ErrorSource): ToolArguments | Promise<ToolArguments> {
    this.assertPresent(server);
    const values = this.#names.map((name) => this.#valueOf(name, call, server));
    if (!values.some(isThenable)) return this.#byName(values, server);
    return Promise.all(values).then((settled) => this.#byName(settled, server));
  }

  /** `args` without anything that a server may take for a bound parameter, and then `values`. */
  fill(args: ToolArguments, values: ToolArguments): ToolArguments {
    const filled: ToolArguments = {};
    for (const name in args) if (this.#isCallers(name)) filled[name] = args[name];
    return Object.assign(filled, values);
  }

  /** The error for a validation problem that names a bound parameter. It may list the allowed values, such as accounts. */
  errorFor(problem: string, server: ErrorSource): PatchbayError | undefined {
    const isAbout = (name: string): boolean =>
      [`"${name}" `, `"${name}.`].some((at) => `; ${problem}`.includes(`; ${at}`));
    if (!this.#names.some(isAbout)) return undefined;
    const lead = `Wrong arguments for ${quoted(this.tool)}, in a parameter that its toolset binds:`;
    return forHost(server, 'INVALID_ARGUMENTS', lead, `${problem}.`);
  }

  #isCallers(name: string): boolean {
    if (this.sources.has(name) || name === '__proto__') return false;
    if (this.declared.has(name)) return true;
    const spelling = looseSpelling(name);
    return !this.#names.some((bound) => looseSpelling(bound) === spelling);
  }

  #valueOf(name: string, call: BindContext, server: ErrorSource): unknown {
    const source = this.sources.get(name);
    let value: unknown;
    try {
      value = typeof source === 'function' ? source(call) : source;
    } catch (error) {
      // Not thrown, which would leave the promise of an earlier parameter without a handler.
      value = Promise.reject(error);
    }
    if (!isThenable(value)) return value;
    return Promise.resolve(value).catch((error: unknown) => {
      throw this.#denied(name, `could not be filled in: ${messageOf(error)}`, server, error);
    });
  }

  #byName(values: readonly unknown[], server: ErrorSource): ToolArguments {
    const byName: ToolArguments = {};
    this.#names.forEach((name, at) => {
      if (values[at] === undefined) throw this.#denied(name, 'has no value.', server);
      byName[name] = values[at];
    });
    return byName;
  }

  #denied(name: string, problem: string, server: ErrorSource, cause?: unknown): PatchbayError {
    const lead = `The call to ${quoted(this.tool)} was denied, because its bound parameter ${quoted(name)}`;
    return server.error('DENIED', `${lead} ${problem}`, cause);
  }
}
