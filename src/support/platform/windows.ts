import { readdirSync, realpathSync, writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { homedir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { tryOrNothing } from '../../contracts/errors.js';
import type { PipeKind, Platform } from './platform.js';
import { splitCommand } from './windows/command-line.js';
import { appData, localAppData, machineFolder } from './windows/folders.js';
import { namedPipes } from './windows/named-pipes.js';
import { startInTree } from './windows/process-tree.js';
import { interpreter } from './windows/programs.js';

export const windows: Platform = {
  basicVariables: (
    'ALLUSERSPROFILE APPDATA COMMONPROGRAMFILES COMMONPROGRAMFILES(X86) COMMONPROGRAMW6432 COMPUTERNAME COMSPEC ' +
    'HOMEDRIVE HOMEPATH LOCALAPPDATA NUMBER_OF_PROCESSORS OS PATH PATHEXT PROCESSOR_ARCHITECTURE PROGRAMDATA ' +
    'PROGRAMFILES PROGRAMFILES(X86) PROGRAMW6432 PUBLIC SYSTEMDRIVE SYSTEMROOT TEMP TMP USERDOMAIN USERNAME ' +
    'USERPROFILE WINDIR'
  ).split(' '),
  // Without it, `cmd /c npx` and the `node` in npm's shims are looked for in the working folder before the PATH.
  addedVariables: { NoDefaultCurrentDirectoryInExePath: '1' },
  variableKey: (name) => name.toUpperCase(),
  hasPercentVariables: true,

  splitCommand,
  quotePath: (path) => `"${path}"`,
  interpreter,
  venvPython: 'Scripts/python.exe',
  start: startInTree,
  threadTime: () => undefined,

  pathKey: (path) => path.toLowerCase(),
  // Node cannot read a file's access list. By default, only a user's own folders are closed to the other users.
  isPrivateFile: (path) =>
    [homedir(), appData(), localAppData()].some((own) => realPathKey(path).startsWith(`${realPathKey(own)}\\`)),
  howToMakePrivate: 'use a file in your own user folder',
  hostFolders: {
    appData,
    // What an MSIX package writes to %APPDATA% goes here, and hides the file that is really there.
    packagedAppData(name) {
      const packages = join(localAppData(), 'Packages');
      return (tryOrNothing(() => readdirSync(packages)) ?? [])
        .filter((family) => new RegExp(`(^|\\.)${name}(Desktop)?_\\w+$`, 'i').test(family))
        .map((family) => join(packages, family, 'LocalCache', 'Roaming'));
    },
    localData: localAppData,
    system: (unixName, name, root) => join(machineFolder(root), root === 'ProgramData' ? unixName : name),
    codexSystem: () => join(machineFolder('ProgramData'), 'OpenAI', 'Codex'),
    goose: () => join(appData(), 'Block', 'goose', 'config'),
    zed: () => join(appData(), 'Zed'),
  },

  stdinPipe,
  sockets: namedPipes,
};

/** The real path in lower case, also of a file that does not exist yet. */
function realPathKey(given: string): string {
  const path = resolve(given);
  const inRealFolder = (): string => (dirname(path) === path ? path : join(realPathKey(dirname(path)), basename(path)));
  return (tryOrNothing(() => realpathSync.native(path)) ?? inRealFolder()).toLowerCase();
}

/** Node's `isFIFO` and `isSocket` are always false here, so the kind of stream that Node has made is used. */
function stdinPipe(): PipeKind | undefined {
  if (!(process.stdin instanceof Socket)) return undefined;
  // A shell's pipe goes one way, and so refuses even an empty write.
  if (tryOrNothing(() => writeSync(0, '')) === 0) return 'socket';
  // A loop in Git Bash reads the same pipe as the commands in it. Those of cmd and PowerShell do not.
  return process.env.MSYSTEM ? 'shared' : 'unknown';
}
