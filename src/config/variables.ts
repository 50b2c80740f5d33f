import { homedir } from 'node:os';
import { basename, sep } from 'node:path';
import { childEnvironment } from '../support/process/child-environment.js';
import { quoted } from '../support/text/text.js';
import type { HostProfile, TextPlace, VariableForm } from './host-profile.js';
import { isTypicalName, placeholderProblem, unset, unsetBare } from './placeholders.js';

export interface VariableScope {
  readonly env: Readonly<Record<string, string | undefined>>;
  /** Variables that override `env`, such as those of the host's dotenv files. */
  readonly overrides?: Readonly<Record<string, string>>;
  readonly inputs: Readonly<Record<string, string>>;
  readonly workspace: string;
  readonly profile?: HostProfile;
  /** The text of each `{file:…}` of opencode, by its path as written. */
  readonly files?: ReadonlyMap<string, string>;
  /** Variables that the server's own `env` sets. One that is unset here is left for the server to expand. */
  readonly deferred?: readonly string[];
  readonly place?: TextPlace;
}

/** Throws an error about the current field. `problem` completes a sentence that starts with the field's name. */
export type FailField = (problem: string) => never;

/** `${…}`, with room for one more inside a default. */
const BRACES = /\$\{(?<body>[^{}]*(?:\{[^{}]*\}[^{}]*)*)\}/;
const ESCAPE = /\\(?<escaped>[$`])/;
export const FILE_REFERENCE = /(?<!\$)\{file:(?<file>[^{}]+)\}/g;
/** The forms that are expanded only in the files of a host that has them. */
const HOST_FORMS: Partial<Record<VariableForm, RegExp>> = {
  $VAR: /\$(?!env:)(?<bare>[A-Za-z_]\w*)/,
  '%VAR%': /%(?<percent>\w+)%/,
  '$env:VAR': /^\$env:(?<powershell>[A-Za-z_]\w*)$/,
  '$(echo $VAR)': /\$\(\s*(?:echo\s+(?:-n\s+)?"?\$\{?|printenv\s+)(?<echoed>[A-Za-z_]\w*)\}?"?\s*\)/,
  '{env:VAR}': /\{env:(?<env>[^{}]+)\}/,
  '{file:path}': FILE_REFERENCE,
};
const CONTINUE_TEMPLATE = /^\{\s*(secrets|inputs)\.([^\s}]+)\s*\}$/;
const WHOLE_VARIABLE = /^\$([A-Za-z_]\w*)$/;
const VARIABLE = /^(?:env:([^:]+)|([A-Za-z_]\w*))(?::([-?])(.*))?$/s;
const EDITOR_VARIABLE = /^(command|config|file|workspaceFolder):[^-+=?\d]/;
/** Where a script gives a variable its value. */
const ASSIGNMENT = /\b(?:for|read(?: +-\w+){0,4}) +(\w+)|\b(\w+) *=/g;
const PATH_VARIABLES: Record<string, (workspace: string) => string> = {
  userHome: () => homedir(),
  workspaceFolder: (workspace) => workspace,
  workspaceRoot: (workspace) => workspace,
  workspaceFolderBasename: (workspace) => basename(workspace),
  pathSeparator: () => sep,
  '/': () => sep,
};

export const ownValue = <Value>(map: Readonly<Record<string, Value>>, name: string): Value | undefined =>
  Object.hasOwn(map, name) ? map[name] : undefined;

export const variableIn = ({ env, overrides = {} }: VariableScope, name: string): string | undefined =>
  ownValue(overrides, name) ?? ownValue(env, name);

/** Expands variables in one pass: a variable's value is not expanded again. A placeholder that is left is an error. */
export function expand(text: string, scope: VariableScope, fail: FailField): string {
  return new Expansion(text, scope, fail).result();
}

class Expansion {
  readonly #place: TextPlace;
  readonly #isShellExpanded: boolean;
  /** The variables to which a script gives a value. */
  #assigned: ReadonlySet<string | undefined> | undefined;

  constructor(
    private readonly text: string,
    private readonly scope: VariableScope,
    private readonly fail: FailField,
  ) {
    this.#place = scope.place ?? 'text';
    this.#isShellExpanded = scope.profile?.shellExpanded?.includes(this.#place) ?? false;
  }

  result(): string {
    const [, name] = WHOLE_VARIABLE.exec(this.text) ?? [];
    if (name === undefined) return this.#expand(this.text);
    const value = this.#variable(name, this.text);
    if (value !== undefined) return value;
    // With no host to go by, it may be a variable as well as a password.
    const isVariable = !this.scope.profile || isTypicalName(name);
    return isVariable ? this.fail(unsetBare(name, 'starts with "$", so it is')) : this.#expand(this.text);
  }

  #expand(text: string): string {
    const forms = this.scope.profile?.variables.flatMap((form) => HOST_FORMS[form] ?? []) ?? [];
    const escapes = this.#isShellExpanded || (this.#place === 'script' && this.#has('$(echo $VAR)')) ? [ESCAPE] : [];
    const pattern = new RegExp([...escapes, BRACES, ...forms].map(({ source }) => source).join('|'), 'g');
    let [expanded, literal, end] = ['', '', 0];
    for (const { 0: written, index, groups = {} } of text.matchAll(pattern)) {
      const [before, value] = [text.slice(end, index), this.#valueOf(groups, written)];
      expanded += before + (value ?? written);
      literal += before + (value === undefined ? written : '\0');
      end = index + written.length;
    }
    const problem = placeholderProblem(literal + text.slice(end), {
      place: this.#place,
      runsCommands: this.#has('$(echo $VAR)'),
      expandsBare: this.#has('$VAR'),
      isSet: (name) => variableIn(this.scope, name) !== undefined,
      isServers: (name) => this.#isServers(name),
    });
    return problem === undefined ? expanded + text.slice(end) : this.fail(problem);
  }

  /** `undefined` leaves the reference as text. */
  #valueOf(groups: Record<string, string | undefined>, written: string): string | undefined {
    const { escaped, body, bare, percent, file, env, powershell, echoed } = groups;
    if (escaped !== undefined) return escaped;
    if (body !== undefined) return this.#braces(body, written);
    if (file !== undefined) return this.scope.files?.get(file);
    if (percent !== undefined) return variableIn(this.scope, percent);
    if (bare === undefined) return this.#required(env ?? powershell ?? echoed ?? '');
    const value = this.#variable(bare, written);
    return value === undefined && this.#isShellExpanded
      ? this.fail(unsetBare(bare, 'has a "$" before a word, which is'))
      : value;
  }

  #braces(body: string, written: string): string | undefined {
    const pathVariable = ownValue(PATH_VARIABLES, body);
    if (pathVariable) return pathVariable(this.scope.workspace);
    const [, kind, key = ''] = (this.#has('${{ secrets.VAR }}') && CONTINUE_TEMPLATE.exec(body)) || [];
    if (kind === 'secrets') return this.#required(key);
    if (kind === 'inputs' || body.startsWith('input:')) {
      const id = key || body.slice('input:'.length);
      return ownValue(this.scope.inputs, id) ?? this.fail(`needs the input ${quoted(id)}, which was not given`);
    }
    if (EDITOR_VARIABLE.test(body)) this.fail(`uses ${quoted(written)}, which only its own editor can expand`);

    const [, prefixed, name = prefixed, operator, fallback = ''] = VARIABLE.exec(body) ?? [];
    if (name === undefined || (!prefixed && this.#isScripts(name, operator))) return undefined;
    if (operator === '-') return variableIn(this.scope, name) || this.#expand(fallback);
    if (operator === '?') return variableIn(this.scope, name) || this.fail(unset(name));
    return prefixed ? this.#required(name) : (this.#variable(name, written) ?? this.fail(unset(name)));
  }

  /** Whether a `${name}` in a script is for the script's own shell. */
  #isScripts(name: string, operator: string | undefined): boolean {
    if (this.#place !== 'script') return false;
    this.#assigned ??= new Set(Array.from(this.text.matchAll(ASSIGNMENT), ([, looped, set]) => looped ?? set));
    const isAssigned = this.#assigned.has(name);
    const isSet = variableIn(this.scope, name) !== undefined;
    if (!this.scope.profile) return isAssigned && !isSet;
    if (this.#has('${VAR}')) return !isSet && operator !== '-';
    // The host leaves every one to the shell. Ours gets few variables, so one that it would lack is expanded here.
    return !isSet || isAssigned || this.#isServers(name) || ownValue(childEnvironment().env, name) !== undefined;
  }

  #has(form: VariableForm): boolean {
    return this.scope.profile?.variables.includes(form) ?? false;
  }

  #isServers(name: string): boolean {
    return this.scope.deferred?.includes(name) ?? false;
  }

  #variable(name: string, written: string): string | undefined {
    return variableIn(this.scope, name) ?? (this.#isServers(name) ? written : undefined);
  }

  #required(name: string): string {
    return variableIn(this.scope, name) ?? this.fail(unset(name));
  }
}
