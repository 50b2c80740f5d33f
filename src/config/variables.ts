import { homedir } from 'node:os';
import { basename, sep } from 'node:path';
import { quoted } from '../support/text.js';

export interface Scope {
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly inputs: Readonly<Record<string, string>>;
  readonly workspace: string;
  /** Variables that the server's own `env` sets. Where we have no value for one, the server expands it itself. */
  readonly deferred?: readonly string[];
}

/** Says what is wrong with a value, to follow the name of its field. */
export type Complaint = (problem: string) => never;

/** `${…}`, with room for one more inside a default. */
const REFERENCE = /\$\{([^{}]*(?:\{[^{}]*\}[^{}]*)*)\}/g;
const BARE_VARIABLE = /^\$([A-Za-z_]\w*)$/;
const VARIABLE = /^(?:env:([^:]+)|([A-Za-z_]\w*))(?::-(.*))?$/s;
const EDITOR_VARIABLE = /^(command|config|file|workspaceFolder):[^-+=?\d]/;

export const ownValue = <Value>(map: Readonly<Record<string, Value>>, name: string): Value | undefined =>
  Object.hasOwn(map, name) ? map[name] : undefined;

/** Replaces each reference once: what a variable holds is text, and is not expanded again. */
export function expand(text: string, scope: Scope, complain: Complaint): string {
  const bare = BARE_VARIABLE.exec(text)?.[1];
  if (bare === undefined) return expandReferences(text, scope, complain);
  const value = variable(bare, text, scope);
  if (value !== undefined) return value;
  // It may be a password that happens to start with a dollar sign.
  const isSafeToShow = /^[A-Z_]+$|^[A-Z\d]+(_[A-Z\d]+)+$/.test(bare);
  return complain(isSafeToShow ? unset(bare) : 'starts with "$", so it is read as a variable, which is not set');
}

export const unset = (name: string): string => `needs the variable ${quoted(name)}, which is not set`;

function variable(name: string, written: string, { env, deferred }: Scope): string | undefined {
  return ownValue(env, name) ?? (deferred?.includes(name) ? written : undefined);
}

function expandReferences(text: string, scope: Scope, complain: Complaint): string {
  return text.replace(REFERENCE, (written, body: string) => {
    const place = placeNamed(body, scope.workspace);
    if (place !== undefined) return place;
    if (body.startsWith('input:')) {
      const id = body.slice('input:'.length);
      return ownValue(scope.inputs, id) ?? complain(`needs the input ${quoted(id)}, which was not given`);
    }
    if (EDITOR_VARIABLE.test(body)) complain(`uses ${quoted(written)}, which only its own editor can expand`);

    const [, prefixed, name = prefixed, fallback] = VARIABLE.exec(body) ?? [];
    // Anything else, such as ${1} or ${file%.*}, is meant for a shell.
    if (name === undefined) return written;
    if (fallback !== undefined) return ownValue(scope.env, name) || expandReferences(fallback, scope, complain);
    return (prefixed ? ownValue(scope.env, name) : variable(name, written, scope)) ?? complain(unset(name));
  });
}

function placeNamed(name: string, workspace: string): string | undefined {
  switch (name) {
    case 'userHome':
      return homedir();
    case 'workspaceFolder':
    case 'workspaceRoot':
      return workspace;
    case 'workspaceFolderBasename':
      return basename(workspace);
    case 'pathSeparator':
    case '/':
      return sep;
    default:
      return undefined;
  }
}
