import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { tryOrNothing } from '../../shared/errors.js';

export interface ProcessEntry {
  readonly pid: number;
  readonly parent: number;
  readonly group: number;
  /** `NaN` on systems other than Linux. */
  readonly session: number;
}

let nextReading: Promise<ProcessEntry[] | undefined> | undefined;

/** Calls in the same turn share one reading of the table, since many servers often close together. */
export function sharedProcessTable(): Promise<ProcessEntry[] | undefined> {
  nextReading ??= nextTurn().then(() => {
    nextReading = undefined;
    return readProcessTable();
  });
  return nextReading;
}

/**
 * The running processes of a POSIX system, if they can be listed. Zombies are left out, since a container may never
 * reap them.
 */
export function readProcessTable(): ProcessEntry[] | undefined {
  return tryOrNothing(process.platform === 'linux' ? rowsFromProc : rowsFromPs)
    ?.map((row) => row.trim().split(/\s+/, 5))
    .filter(([, state]) => state !== undefined && !state.startsWith('Z'))
    .map(([pid, , parent, group, session]) => ({
      pid: Number(pid),
      parent: Number(parent),
      group: Number(group),
      session: Number(session),
    }));
}

function rowsFromProc(): string[] {
  return readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .map((pid) => {
      const stat = tryOrNothing(() => readFileSync(`/proc/${pid}/stat`, 'latin1'));
      return stat ? pid + stat.slice(stat.lastIndexOf(')') + 1) : '';
    });
}

function rowsFromPs(): string[] {
  const columns = ['pid=', 'stat=', 'ppid=', 'pgid='].flatMap((column) => ['-o', column]);
  return execFileSync('/bin/ps', ['-A', ...columns], { encoding: 'latin1', timeout: 5000 }).split('\n');
}
