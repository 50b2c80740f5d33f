import { execFileSync } from 'node:child_process';
import { homedir } from 'node:os';
import { join } from 'node:path';
import type { Platform } from './platform.js';
import { unix, unixHostFolders } from './unix.js';
import { ProcessTable } from './unix/process-table.js';
import { startInSession } from './unix/process-tree.js';

const table = new ProcessTable(() => {
  const columns = ['pid=', 'stat=', 'ppid=', 'pgid='].flatMap((column) => ['-o', column]);
  return execFileSync('/bin/ps', ['-A', ...columns], { encoding: 'latin1', timeout: 5000 }).split('\n');
});

export const macos: Platform = {
  ...unix,
  start: (launch) => startInSession(launch, table),
  threadTime: () => undefined,
  hostFolders: {
    ...unixHostFolders,
    appData: () => join(homedir(), 'Library', 'Application Support'),
    system: (_, name) => join('/Library/Application Support', name),
  },
  stdinPipe(stdin) {
    if (stdin.isFIFO()) return 'shared';
    return stdin.isSocket() ? 'socket' : undefined;
  },
};
