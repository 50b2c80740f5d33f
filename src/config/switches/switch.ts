import type { ServerConfig } from '../../contracts/config.js';
import { misspeltName } from '../../support/text/suggest.js';
import { membersOf } from '../sections.js';

/** What a host's settings say of one server. */
export interface SwitchDecision {
  /** The file that switches it off. */
  readonly offBy?: string;
  /** Only this entry is off, so an earlier file's server of the same name stands. */
  readonly isRejected?: boolean;
  readonly includeTools?: readonly string[];
  readonly excludeTools?: readonly string[];
}

/** It is asked first by name alone, and again with the config once the entry's variables are expanded. */
export type Switch = (server: string, config?: ServerConfig) => SwitchDecision | undefined;

export interface SettingsFile {
  readonly file: string;
  readonly root: unknown;
}

/** The config file whose switches are looked for. */
export interface SwitchContext {
  /** The project that is open. */
  readonly folder: string;
  readonly isProjectFile: boolean;
  /** Those of these files that exist, in order. */
  readonly read: (paths: readonly string[]) => Promise<SettingsFile[]>;
  /** The JSON under one key of an editor's `state.vscdb`. */
  readonly readState: (path: string, key: string) => Promise<unknown>;
}

export const textsIn = (list: unknown): string[] => [list].flat().filter((item) => typeof item === 'string');

/** The names in a list of servers. A list under a misspelt key counts, since it was meant to restrict. */
export function namesUnder(settings: unknown, key: string): string[] {
  return membersOf(settings).flatMap(([name, list]) =>
    (Array.isArray(list) || typeof list === 'string') && (name === key || misspeltName(name, [key]))
      ? textsIn(list)
      : [],
  );
}

export function offIf(
  file: string,
  isOff: (server: string, config?: ServerConfig) => boolean,
  isRejected = false,
): Switch {
  return (server, config) => (isOff(server, config) ? { offBy: file, isRejected } : undefined);
}

/** `spell` gives a name as the host compares it. */
export function offIfListed(
  file: string,
  names: readonly string[],
  spell = (name: string) => name,
  isRejected = false,
): Switch {
  const listed = new Set(names.map(spell));
  return offIf(file, (server) => listed.has(spell(server)), isRejected);
}
