import { homedir } from 'node:os';
import { basename, sep } from 'node:path';
import { quoted } from '../support/text/text.js';
import type { ConfigHost } from './dialects.js';

export interface VariableScope {
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly inputs: Readonly<Record<string, string>>;
  readonly workspace: string;
  readonly host?: ConfigHost;
  /** The text of each `{file:…}` of opencode, by its path as written. */
  readonly files?: ReadonlyMap<string, string>;
  readonly secrets?: Readonly<Record<string, string | undefined>>;
  /** Variables that the server's own `env` sets. One that is unset here is left for the server to expand. */
  readonly deferred?: readonly string[];
}

/** Throws an error about the current field. `problem` completes a sentence that starts with the field's name. */
export type FailField = (problem: string) => never;

/** `${…}`, with room for one more inside a default. */
const REFERENCE = /\$\{(?<body>[^{}]*(?:\{[^{}]*\}[^{}]*)*)\}/g;
const BARE_REFERENCE = /\$(?<bare>[A-Za-z_]\w*)/;
export const FILE_REFERENCE = /(?<!\$)\{file:(?<file>[^{}]+)\}/g;
const referenceOr = (...others: RegExp[]): RegExp =>
  new RegExp([REFERENCE, ...others].map(({ source }) => source).join('|'), 'g');
/** The forms that only some hosts expand. For any other they are plain text. */
const HOST_REFERENCES: Partial<Record<ConfigHost, RegExp>> = {
  copilot: referenceOr(BARE_REFERENCE),
  gemini: referenceOr(BARE_REFERENCE, ...(process.platform === 'win32' ? [/%(?<percent>\w+)%/] : [])),
  opencode: referenceOr(/\{env:(?<env>[^{}]+)\}/, FILE_REFERENCE),
};
const CONTINUE_TEMPLATE = /^\{\s*(secrets|inputs)\.([^\s}]+)\s*\}$/;
const WHOLE_VARIABLE = /^\$(env:)?([A-Za-z_]\w*)$/;
const VARIABLE = /^(?:env:([^:]+)|([A-Za-z_]\w*))(?::-(.*))?$/s;
const EDITOR_VARIABLE = /^(command|config|file|workspaceFolder):[^-+=?\d]/;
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

/** Expands variables in one pass: a variable's value is not expanded again. */
export function expand(text: string, scope: VariableScope, fail: FailField): string {
  const [, prefix, name] = WHOLE_VARIABLE.exec(text) ?? [];
  if (name === undefined || (prefix && scope.host !== 'mcporter')) return expandReferences(text, scope, fail);
  return variable(name, text, scope) ?? fail(unsetBare(name, 'starts with "$", so it is'));
}

export const unset = (name: string): string => `needs the variable ${quoted(name)}, which is not set`;

/** The name is shown only if it looks like a variable's, because text after a bare `$` may be part of a password. */
function unsetBare(name: string, subject: string): string {
  const isSafeToShow = /^[A-Z_]+$|^[A-Z\d]+(_[A-Z\d]+)+$/.test(name);
  return isSafeToShow ? unset(name) : `${subject} read as a variable, which is not set`;
}

function variable(name: string, written: string, { env, deferred }: VariableScope): string | undefined {
  return ownValue(env, name) ?? (deferred?.includes(name) ? written : undefined);
}

function expandReferences(text: string, scope: VariableScope, fail: FailField): string {
  const pattern = (scope.host && HOST_REFERENCES[scope.host]) ?? REFERENCE;
  return text.replace(pattern, (written: string, ...match: unknown[]) => {
    const { body, bare, percent, env, file } = match.at(-1) as Record<string, string | undefined>;
    if (body !== undefined) return expandBraces(body, written, scope, fail);
    if (file !== undefined) return scope.files?.get(file) ?? written;
    if (env !== undefined) return ownValue(scope.env, env) ?? fail(unset(env));
    const value = ownValue(scope.env, bare ?? percent ?? '');
    // In a command or its arguments, an unset one may be meant for a shell.
    if (value !== undefined || bare === undefined || scope.deferred) return value ?? written;
    return fail(unsetBare(bare, 'has a "$" before a word, which is'));
  });
}

function expandBraces(body: string, written: string, scope: VariableScope, fail: FailField): string {
  const pathVariable = ownValue(PATH_VARIABLES, body);
  if (pathVariable) return pathVariable(scope.workspace);
  const [, kind, key = ''] = (scope.host === 'continue' && CONTINUE_TEMPLATE.exec(body)) || [];
  if (kind === 'secrets') return ownValue({ ...scope.env, ...scope.secrets }, key) ?? fail(unset(key));
  if (kind === 'inputs' || body.startsWith('input:')) {
    const id = key || body.slice('input:'.length);
    return ownValue(scope.inputs, id) ?? fail(`needs the input ${quoted(id)}, which was not given`);
  }
  if (EDITOR_VARIABLE.test(body)) fail(`uses ${quoted(written)}, which only its own editor can expand`);

  const [, prefixed, name = prefixed, fallback] = VARIABLE.exec(body) ?? [];
  // Anything else, such as ${1} or ${file%.*}, is meant for a shell.
  if (name === undefined) return written;
  if (fallback !== undefined) return ownValue(scope.env, name) || expandReferences(fallback, scope, fail);
  return (prefixed ? ownValue(scope.env, name) : variable(name, written, scope)) ?? fail(unset(name));
}
