import { type ChildProcess, execFile, spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { settledWithin } from '../../../src/plugin/index.js';
import { tryOrNothing } from '../../shared/errors.js';
import { type ProcessEntry, readProcessTable, sharedProcessTable } from './process-table.js';
import { unwatchGroup, watchGroup } from './watchdog.js';

const isWindows = process.platform === 'win32';

const FIRST_POLL_MS = 5;
const MAX_POLL_MS = 100;
/** The wait after SIGKILL is bounded, since a process that is stuck in the kernel or has another owner survives it. */
const AFTER_KILL_MS = 2000;
const TASKKILL = join(process.env.SYSTEMROOT ?? 'C:\\Windows', 'System32', 'taskkill.exe');
const taskkillArguments = ({ pid }: ChildProcess): string[] => ['/pid', String(pid), '/t', '/f'];

export class ProcessTree {
  static readonly #living = new Set<ProcessTree>();

  static readonly #onHostExit = (): void => {
    const table = isWindows ? undefined : readProcessTable();
    for (const tree of ProcessTree.#living) {
      if (isWindows) spawnSync(TASKKILL, taskkillArguments(tree.child), { windowsHide: true });
      tree.#adopt(table);
      tree.#signal('SIGTERM');
    }
  };

  readonly #exited: Promise<unknown>;
  /** The child's process group, and those that its descendants have made. */
  readonly #groups = new Set<number>();

  constructor(private readonly child: ChildProcess) {
    this.#exited = new Promise((resolve) => child.once('exit', resolve));
    if (ProcessTree.#living.size === 0) process.on('exit', ProcessTree.#onHostExit);
    ProcessTree.#living.add(this);
    if (!isWindows) this.#addGroup(child.pid!);
  }

  /** Calls `closeInput`, sends SIGTERM after half of `graceMs`, and sends SIGKILL after all of it. */
  async end(closeInput: () => void, graceMs: number): Promise<void> {
    // Find the descendants first: once the child exits, they no longer name it as their parent.
    if (!isWindows) this.#adopt(await sharedProcessTable());
    closeInput();
    await settledWithin(this.#exited, graceMs / 2);
    if (isWindows) await this.#endOnWindows();
    else if (!(await this.#endBy('SIGTERM', graceMs / 2))) await this.#endBy('SIGKILL', AFTER_KILL_MS);
    await settledWithin(this.#exited, AFTER_KILL_MS);
    ProcessTree.#living.delete(this);
    if (ProcessTree.#living.size === 0) process.off('exit', ProcessTree.#onHostExit);
    await Promise.all([...this.#groups].map(unwatchGroup));
  }

  async #endOnWindows(): Promise<void> {
    // The id of a child that has exited may have been reused.
    if (this.child.exitCode !== null || this.child.signalCode !== null) return;
    await new Promise((resolve) => execFile(TASKKILL, taskkillArguments(this.child), { windowsHide: true }, resolve));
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
    const table = await sharedProcessTable();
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
