import { statSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import type { HostFolders, Platform } from './platform.js';
import { sockets } from './unix/sockets.js';

export const xdgConfigHome = (): string => process.env.XDG_CONFIG_HOME || join(homedir(), '.config');

/** What Linux and macOS have in common. */
export const unix: Omit<Platform, 'start' | 'threadTime' | 'hostFolders' | 'stdinPipe'> = {
  basicVariables: 'HOME LANG LC_ALL LC_CTYPE LOGNAME PATH SHELL TERM TMPDIR TZ USER'.split(' '),
  addedVariables: {},
  variableKey: (name) => name,
  hasPercentVariables: false,
  quotePath: (path) => `'${path.replaceAll("'", String.raw`'\''`)}'`,
  interpreter: (name) => name,
  venvPython: 'bin/python',
  pathKey: (path) => path,
  isPrivateFile: (path) => ((statSync(path, { throwIfNoEntry: false })?.mode ?? 0) & 0o077) === 0,
  howToMakePrivate: 'make the file private, with chmod 600',
  sockets,
};

export const unixHostFolders: Omit<HostFolders, 'appData' | 'system'> = {
  packagedAppData: () => [],
  localData: () => join(homedir(), '.local', 'share'),
  codexSystem: () => '/etc/codex',
  goose: () => join(xdgConfigHome(), 'goose'),
  zed: () => join(xdgConfigHome(), 'zed'),
};
