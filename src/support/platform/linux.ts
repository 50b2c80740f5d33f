import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { tryOrNothing } from '../../contracts/errors.js';
import type { Platform } from './platform.js';
import { unix, unixHostFolders, xdgConfigHome } from './unix.js';
import { ProcessTable } from './unix/process-table.js';
import { startInSession } from './unix/process-tree.js';

const table = new ProcessTable(() =>
  readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .map((pid) => {
      const stat = tryOrNothing(() => readFileSync(`/proc/${pid}/stat`, 'latin1'));
      return stat ? pid + stat.slice(stat.lastIndexOf(')') + 1) : '';
    }),
);

export const linux: Platform = {
  ...unix,
  start: (launch) => startInSession(launch, table),
  threadTime() {
    const stats = tryOrNothing(() => readFileSync('/proc/thread-self/schedstat', 'latin1'));
    return Number.parseInt(stats ?? '') / 1e6 || undefined;
  },
  hostFolders: { ...unixHostFolders, appData: xdgConfigHome, system: (unixName) => join('/etc', unixName) },
  stdinPipe(stdin) {
    if (stdin.isFIFO()) return tryOrNothing(() => isOwnPipe(stdin.ino)) ? 'own' : 'shared';
    return stdin.isSocket() ? 'socket' : undefined;
  },
};

/**
 * Whether a pipe was made for this command alone, which is so if the parent process holds neither end. A shell loop
 * holds the reading end, and a parent that may never write holds the writing end.
 */
function isOwnPipe(inode: bigint): boolean {
  const folder = `/proc/${process.ppid}/fd`;
  const pipe = `pipe:[${inode}]`;
  // A named pipe shows as its path, and may have any reader.
  return (
    readlinkSync('/proc/self/fd/0') === pipe &&
    readdirSync(folder).every((fd) => readlinkSync(`${folder}/${fd}`) !== pipe)
  );
}
