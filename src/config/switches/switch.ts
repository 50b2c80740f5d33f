import type { ServerConfig } from '../../contracts/config.js';
import { misspeltName } from '../../support/text/suggest.js';
import { membersOf } from '../sections.js';

export interface SwitchDecision {
  readonly offBy?: string;
  /** Only this entry is disabled, so an earlier file's server of the same name still applies. */
  readonly isRejected?: boolean;
  readonly includeTools?: readonly string[];
  readonly excludeTools?: readonly string[];
}

/**
 * A rule from a host's settings that may disable a server or filter its tools. It is called first with the name alone,
 * and again with the config once the entry's variables are expanded.
 */
export type Switch = (server: string, config?: ServerConfig) => SwitchDecision | undefined;

export interface SettingsFile {
  readonly file: string;
  readonly root: unknown;
}

export interface SwitchContext {
  readonly folder: string;
  readonly isProjectFile: boolean;
  /** Parses those of these files that exist, in order. */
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

export function offIf(file: string, isOff: (...server: Parameters<Switch>) => boolean, isRejected = false): Switch {
  return (server, config) => (isOff(server, config) ? { offBy: file, isRejected } : undefined);
}

/** `spell` normalises a name as the host does before it compares. */
export function offIfListed(file: string, names: string[], spell = (name: string) => name, isRejected = false): Switch {
  const listed = new Set(names.map(spell));
  return offIf(file, (server) => listed.has(spell(server)), isRejected);
}
