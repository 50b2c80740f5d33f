import { setImmediate as nextTurn } from 'node:timers/promises';
import { tryOrNothing } from '../../../contracts/errors.js';

export interface ProcessEntry {
  readonly pid: number;
  readonly parent: number;
  readonly group: number;
  /** `NaN` on systems other than Linux. */
  readonly session: number;
}

export class ProcessTable {
  #nextReading: Promise<ProcessEntry[] | undefined> | undefined;

  /** Each row starts with a process's id, state, parent, group and session, with spaces between them. */
  constructor(private readonly readRows: () => string[]) {}

  /** The running processes, if they can be listed. Zombies are left out, since a container may never reap them. */
  read(): ProcessEntry[] | undefined {
    return tryOrNothing(this.readRows)
      ?.map((row) => row.trim().split(/\s+/, 5))
      .filter(([, state]) => state !== undefined && !state.startsWith('Z'))
      .map(([pid, , parent, group, session]) => ({
        pid: Number(pid),
        parent: Number(parent),
        group: Number(group),
        session: Number(session),
      }));
  }

  /** Calls in the same turn share one reading, since many servers often close together. */
  readShared(): Promise<ProcessEntry[] | undefined> {
    return (this.#nextReading ??= nextTurn().then(() => {
      this.#nextReading = undefined;
      return this.read();
    }));
  }
}
