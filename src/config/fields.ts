import { resolve } from 'node:path';
import { PatchbayError } from '../contracts/errors.js';
import { isRecord, mapStrings } from '../support/json/json.js';
import { sentence } from '../support/options/check.js';
import { withHome } from '../support/process/paths.js';
import { quoted } from '../support/text/text.js';
import type { TextPlace } from './host-profile.js';
import { unset } from './placeholders.js';
import { expand, ownValue, variableIn, type VariableScope } from './variables.js';

export type ServerOptions = Record<string, unknown>;

export function withoutUndefined(options: ServerOptions): ServerOptions {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
}

export function textsOf(entry: unknown): string[] {
  const texts: string[] = [];
  mapStrings(entry, (text) => {
    texts.push(text);
    return text;
  });
  return texts;
}

/** An entry asks for a restriction that cannot be applied. The server must not run, even with its last valid config. */
export class UnmetRestriction extends PatchbayError {}

/**
 * Reads the fields of one object in a config file, and expands their variables. A method that takes several names reads
 * the first that is present, since hosts name fields differently. A bad value throws an error that names the field but
 * never the value.
 */
export class EntryFields {
  readonly #values: Record<string, unknown>;
  readonly #scope: VariableScope;
  readonly #prefix: string;

  constructor(values: Record<string, unknown>, scope: VariableScope, prefix = '') {
    this.#values = values;
    this.#scope = scope;
    this.#prefix = prefix;
  }

  get profile(): VariableScope['profile'] {
    return this.#scope.profile;
  }

  get written(): Record<string, unknown> {
    return this.#values;
  }

  get names(): string[] {
    return Object.keys(this.#values);
  }

  /** The first of these names that has a value. `null` counts as none. */
  find(...names: string[]): string | undefined {
    return names.find((name) => this.raw(name) !== undefined);
  }

  raw(name: string): unknown {
    return ownValue(this.#values, name) ?? undefined;
  }

  fail(field: string, problem: string): never {
    throw new PatchbayError('INVALID_CONFIG', sentence(quoted(this.#prefix + field), problem));
  }

  withhold(field: string, problem: string): never {
    throw new UnmetRestriction('INVALID_CONFIG', sentence(quoted(this.#prefix + field), problem));
  }

  with(values: ServerOptions): EntryFields {
    return new EntryFields({ ...this.#values, ...values }, this.#scope, this.#prefix);
  }

  /** A copy that leaves these variables unexpanded if they are unset, since the server's own `env` defines them. */
  deferring(deferred: readonly string[]): EntryFields {
    return this.#within({ deferred });
  }

  /** A copy that has these variables in place of those from the host's files. */
  defining(variables: Readonly<Record<string, string>>): EntryFields {
    return this.#within({ overrides: variables });
  }

  at(place: TextPlace): EntryFields {
    return this.#within({ place });
  }

  text(...names: string[]): string | undefined {
    return this.#read(names, (value, field) => this.textOf(value, field));
  }

  textOf(value: unknown, field: string): string {
    if (typeof value === 'string') return expand(value, this.#scope, (problem) => this.fail(field, problem));
    const isScalar = typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean';
    return isScalar ? String(value) : this.fail(field, 'must be text');
  }

  /** An absolute path. A relative one is resolved against the workspace, and `~` is expanded. */
  path(name: string): string | undefined {
    const given = this.text(name);
    const path = given && withHome(given);
    return path ? resolve(this.#scope.workspace, path) : undefined;
  }

  flag(name: string): boolean | undefined {
    return this.#read([name], (value) => {
      const word = typeof value === 'object' ? '' : this.textOf(value, name).toLowerCase();
      return word === 'true' || word === 'false' ? word === 'true' : this.fail(name, 'must be true or false');
    });
  }

  positiveNumber(...names: string[]): number | undefined {
    return this.#read(names, (value, field) => {
      const text = typeof value === 'object' ? '' : this.textOf(value, field).trim();
      const isPositive = /^\d+(\.\d+)?(e[+-]?\d+)?$/i.test(text) && Number(text) > 0;
      return isPositive ? Number(text) : this.fail(field, 'must be a positive number');
    });
  }

  list(...names: string[]): string[] | undefined {
    return this.#read(names, (value, field) =>
      Array.isArray(value)
        ? value.map((item: unknown, index) => this.textOf(item, `${field}[${index}]`))
        : this.fail(field, 'must be a list in [ ]'),
    );
  }

  object(...names: string[]): EntryFields | undefined {
    return this.#read(names, (value, field) =>
      isRecord(value)
        ? new EntryFields(value, this.#scope, `${this.#prefix}${field}.`)
        : this.fail(field, 'must be names and values in { }'),
    );
  }

  objectIfAny(name: string): EntryFields | undefined {
    return isRecord(this.raw(name)) ? this.object(name) : undefined;
  }

  /** An object of strings. A key whose value is `null` is kept, with the value `undefined`. */
  map(...names: string[]): Record<string, string | undefined> | undefined {
    const fields = this.object(...names)?.at('map');
    return fields && Object.fromEntries(fields.names.map((name) => [name, fields.text(name)]));
  }

  choice(name: string, choices: readonly string[]): string | undefined {
    const word = this.text(name);
    return word === undefined || choices.includes(word)
      ? word
      : this.fail(name, `must be one of ${choices.join(', ')}`);
  }

  /** Throws if a field asks for an unsupported restriction or login, since the server must not run without it. */
  refuse(name: string, problem: string, ...harmless: string[]): void {
    const value = this.raw(name);
    if (!value || (typeof value === 'string' && ['false', ...harmless].includes(value.toLowerCase()))) return;
    this.withhold(name, problem);
  }

  variable(name: string): string | undefined {
    return variableIn(this.#scope, name);
  }

  requiredVariable(...names: string[]): string | undefined {
    return this.#read(names, (value, field) => {
      const name = this.textOf(value, field);
      // Users often put the token itself where the variable's name belongs, so only a typical name is shown.
      const problem = /^[A-Z_][A-Z\d_]*$/.test(name) ? unset(name) : 'must be the name of a variable that is set';
      return this.variable(name) ?? this.fail(field, problem);
    });
  }

  /** All fields, with their variables expanded and no other change. */
  expanded(): Record<string, unknown> {
    return mapStrings(this.#values, (text, field) => this.at('prose').textOf(text, field));
  }

  #within(scope: Partial<VariableScope>): EntryFields {
    return new EntryFields(this.#values, { ...this.#scope, ...scope }, this.#prefix);
  }

  #read<Value>(names: string[], convert: (value: unknown, field: string) => Value): Value | undefined {
    const field = this.find(...names);
    return field === undefined ? undefined : convert(this.raw(field), field);
  }
}
