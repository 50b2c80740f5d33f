import { execFile, spawnSync } from 'node:child_process';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { machineFolder, systemProgram } from './folders.js';

// The watchdog is given the text of `parseTable`, `livingMembers` and `endTrees`. So they use nothing but their
// parameters and globals, and declare no named function, which a bundler may wrap in a helper of its own.

export interface ProcessEntry {
  readonly pid: number;
  readonly parent: number;
  /** In milliseconds since 1970, if the lister gives it. */
  readonly startedAt?: number;
}

/** A process of a tree. Windows soon gives an id to another process, so the id is the tree's only between two times. */
export interface Member {
  readonly pid: number;
  readonly parent?: number;
  readonly from?: number;
  /** Absent while the process is known to run. */
  readonly until?: number;
}

interface Lister {
  readonly file: string;
  readonly args: readonly string[];
  /** Whether a failure of this one ends the search. The next is then tried only if it succeeds and lists nothing. */
  readonly isLastSafe?: boolean;
}

export interface Listing {
  /** Programs that print a line for each process, to be tried in order. */
  readonly listers: readonly Lister[];
  readonly options: { cwd: string; env: NodeJS.ProcessEnv; timeout: number; windowsHide: true };
  /** Processes that started before any child did. */
  readonly elders: readonly number[];
}

const MAX_LISTING_MS = 10_000;
const CIM_QUERY =
  'Get-CimInstance Win32_Process -Property CreationDate,ParentProcessId,ProcessId | Where-Object CreationDate | ' +
  "ForEach-Object { '{0} {1} {2}' -f $_.CreationDate.ToFileTimeUtc(), $_.ParentProcessId, $_.ProcessId }";
const LISTERS: readonly Lister[] = [
  // It starts faster than PowerShell, but Windows 11 24H2 and later lack it.
  { file: 'wbem\\wmic.exe', args: ['process', 'get', 'CreationDate,ParentProcessId,ProcessId'] },
  {
    file: 'WindowsPowerShell\\v1.0\\powershell.exe',
    args: ['-NoProfile', '-NonInteractive', '-Command', CIM_QUERY],
    isLastSafe: true,
  },
  // For Wine, which has no start times and whose PowerShell does nothing. Without times, a reused id can mislead.
  { file: 'wbem\\wmic.exe', args: ['process', 'get', 'ParentProcessId,ProcessId'] },
];
/** PowerShell 7's modules would break the older PowerShell, and the host's Node options are not for the watchdog. */
const UNWANTED_VARIABLE = /^(PSModulePath|NODE_.*)$/i;

/** The index of the lister that worked last. */
let preferred = 0;
let lastReading = Promise.resolve<Reading | undefined>(undefined);
let nextReading: Promise<Reading | undefined> | undefined;

interface Reading {
  readonly table: ProcessEntry[];
  readonly readAt: number;
}

export function currentListing(): Listing {
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !UNWANTED_VARIABLE.test(name)));
  return {
    listers: LISTERS.slice(preferred).map((lister) => ({ ...lister, file: systemProgram(lister.file) })),
    options: { cwd: machineFolder('SystemRoot'), env, timeout: MAX_LISTING_MS, windowsHide: true },
    elders: [process.ppid, process.pid],
  };
}

/**
 * The running processes, if they can be listed. A reading starts a program, so there is one at a time, and all calls
 * that come meanwhile share the next.
 */
export function readSharedTable(): Promise<Reading | undefined> {
  return (nextReading ??= lastReading =
    lastReading
      .then(() => nextTurn())
      .then(() => {
        nextReading = undefined;
        return readTable();
      }));
}

async function readTable(): Promise<Reading | undefined> {
  const [readAt, { listers, options, elders }] = [Date.now(), currentListing()];
  for (const [index, { file, args, isLastSafe }] of listers.entries()) {
    const output = await new Promise<string | undefined>((resolve) => {
      // wmic waits for its stdin to close.
      execFile(file, args, options, (error, stdout) => resolve(error ? undefined : stdout)).stdin?.end();
    }).catch(() => undefined);
    if (output === undefined && isLastSafe) break;
    const table = parseTable(output ?? '', elders);
    if (!table) continue;
    preferred += index;
    return { table, readAt };
  }
  return undefined;
}

/** The listed processes, oldest first, or `undefined` for none. With no times, only those after the `elders`. */
export function parseTable(output: string, elders: readonly number[]): ProcessEntry[] | undefined {
  // Without its zero bytes, UTF-16 is the same digits.
  const rows = output.replaceAll('\0', '').matchAll(/^ *(?:(\d{14}\.\d{6}[+-]\d{3}|\d{18}) +)?(\d+) +(\d+) *\r*$/gm);
  const table = Array.from(rows, ([, time, parent, pid]): ProcessEntry => {
    const entry = { pid: Number(pid), parent: Number(parent) };
    if (time === undefined) return entry;
    // PowerShell counts tenths of a microsecond since 1601. wmic gives the local time and its offset in minutes.
    if (time.length === 18) return { ...entry, startedAt: Number(time) / 1e4 + Date.UTC(1601, 0) };
    const local = Date.parse(time.replace(/(....)(..)(..)(..)(..)(..\....).*/, '$1-$2-$3T$4:$5:$6Z'));
    return { ...entry, startedAt: local + Number(time.slice(18, 21)) / 1000 - Number(time.slice(21)) * 60_000 };
  });
  if (table.length === 0) return undefined;
  if (table.some(({ startedAt }) => startedAt !== undefined)) {
    return table.filter(({ startedAt }) => startedAt).sort((a, b) => a.startedAt! - b.startedAt!);
  }
  // With no times, the order is all there is to go by: processes are listed as they started.
  const places = new Map(table.map(({ pid }, index) => [pid, index]));
  const younger = Math.max(...elders.map((pid) => places.get(pid) ?? -1)) + 1;
  return table.filter(({ parent }, index) => index >= younger && (places.get(parent) ?? -1) < index);
}

/**
 * The running processes that are in `known` or descend from one that is. An orphan still names its parent's id, so it
 * is found. A process counts only if it started while that id was the tree's.
 */
export function livingMembers(table: readonly ProcessEntry[], known: readonly Member[], readAt: number): Member[] {
  const members = new Map(known.map((member) => [member.pid, member]));
  const living: Member[] = [];
  for (const { pid, parent, startedAt = NaN } of table) {
    const same = members.get(pid);
    const isMember = [same?.parent === parent ? same : undefined, members.get(parent)].some(
      (member) => member && !(startedAt < (member.from ?? NaN) || startedAt > (member.until ?? NaN)),
    );
    members.delete(pid);
    if (!isMember) continue;
    members.set(pid, { pid });
    living.push({ pid, parent, from: startedAt || undefined, until: Math.max(readAt, startedAt || 0) });
  }
  return living;
}

const HELPERS = { spawnSync, parseTable, livingMembers };

/** Kills all members of trees and blocks until that is done, for when the host has ended or is about to. */
export function endTrees(known: readonly Member[], listing: Listing, helpers: typeof HELPERS): void {
  for (const { file, args, isLastSafe } of listing.listers) {
    const { stdout, status } = helpers.spawnSync(file, args, { ...listing.options, encoding: 'latin1' });
    const table = status === 0 ? helpers.parseTable(stdout, listing.elders) : undefined;
    for (const { pid } of helpers.livingMembers(table ?? [], known, 0)) {
      try {
        process.kill(pid, 'SIGKILL');
      } catch {}
    }
    if (table || (status !== 0 && isLastSafe)) return;
  }
}

export const endTreesNow = (known: readonly Member[]): void => endTrees(known, currentListing(), HELPERS);
