import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { tryOrNothing } from '../../../contracts/errors.js';
import { nextFreeTurn } from '../../async/slices.js';
import { settledWithin } from '../../async/waiting.js';
import type { Launch, StartedProcess } from '../platform.js';
import { pathFor } from './interpreter.js';
import type { ProcessEntry, ProcessTable } from './process-table.js';
import { unwatchGroup, watchGroup } from './watchdog.js';

const FIRST_POLL_MS = 5;
const MAX_POLL_MS = 100;
/** The wait after SIGKILL is bounded, since a process that is stuck in the kernel or has another owner survives it. */
const AFTER_KILL_MS = 2000;

/** Starts a program as the leader of a session, and so of a process group, of its own. */
export async function startInSession(launch: Launch, table: ProcessTable): Promise<StartedProcess> {
  const env = { ...launch.env, PATH: await pathFor(launch) };
  // A spawn blocks the event loop until the program runs, so only one is done in each turn of the loop.
  await nextFreeTurn();
  const child = spawn(launch.command, launch.args, { env, cwd: launch.cwd, detached: true });
  await once(child, 'spawn');
  return new ProcessTree(child, table);
}

class ProcessTree implements StartedProcess {
  static readonly #living = new Set<ProcessTree>();

  static readonly #onHostExit = (): void => {
    let table: ProcessEntry[] | undefined;
    for (const tree of ProcessTree.#living) {
      table ??= tree.table.read();
      tree.#adopt(table);
      tree.#signal('SIGTERM');
    }
  };

  readonly #exited: Promise<unknown>;
  /** The child's process group, and those that its descendants have made. */
  readonly #groups = new Set<number>();

  constructor(
    readonly child: ChildProcessWithoutNullStreams,
    private readonly table: ProcessTable,
  ) {
    this.#exited = new Promise((resolve) => child.once('exit', resolve));
    if (ProcessTree.#living.size === 0) process.on('exit', ProcessTree.#onHostExit);
    ProcessTree.#living.add(this);
    this.#addGroup(child.pid!);
  }

  /** Calls `closeInput`, sends SIGTERM after half of `graceMs`, and sends SIGKILL after all of it. */
  async end(closeInput: () => void, graceMs: number): Promise<void> {
    // Find the descendants first: once the child exits, they no longer name it as their parent.
    this.#adopt(await this.table.readShared());
    closeInput();
    await settledWithin(this.#exited, graceMs / 2);
    if (!(await this.#endBy('SIGTERM', graceMs / 2))) await this.#endBy('SIGKILL', AFTER_KILL_MS);
    await settledWithin(this.#exited, AFTER_KILL_MS);
    ProcessTree.#living.delete(this);
    if (ProcessTree.#living.size === 0) process.off('exit', ProcessTree.#onHostExit);
    await Promise.all([...this.#groups].map(unwatchGroup));
  }

  /** Sends `signal`, and resolves to whether the whole tree has exited within `ms`. */
  async #endBy(signal: NodeJS.Signals, ms: number): Promise<boolean> {
    if (!(await this.#isAlive())) return true;
    const deadline = performance.now() + ms;
    this.#signal(signal);
    for (let pause = FIRST_POLL_MS; performance.now() < deadline; pause = Math.min(pause * 2, MAX_POLL_MS)) {
      await sleep(pause);
      if (!(await this.#isAlive())) return true;
      if (signal === 'SIGKILL') this.#signal(signal);
    }
    return false;
  }

  async #isAlive(): Promise<boolean> {
    if (!this.#signal(0)) return false;
    const table = await this.table.readShared();
    this.#adopt(table);
    return table?.some(({ group }) => this.#groups.has(group)) ?? true;
  }

  /** Returns whether any process received the signal. */
  #signal(signal: NodeJS.Signals | 0): boolean {
    const reached = [...this.#groups].filter((group) => tryOrNothing(() => process.kill(-group, signal)));
    return reached.length > 0;
  }

  /** Records the descendants' process groups. The child leads its own session, so no unrelated process is in them. */
  #adopt(table: ProcessEntry[] = []): void {
    for (let known = 0; known < this.#groups.size; ) {
      known = this.#groups.size;
      const members = new Set(table.filter(({ group }) => this.#groups.has(group)).map(({ pid }) => pid));
      for (const { parent, group, session } of table) {
        if ((members.has(parent) || this.#groups.has(session)) && group > 1) this.#addGroup(group);
      }
    }
  }

  #addGroup(group: number): void {
    this.#groups.add(group);
    watchGroup(group);
  }
}
