import { type ChildProcessWithoutNullStreams, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { tryOrNothing } from '../../../contracts/errors.js';
import { nextFreeTurn } from '../../async/slices.js';
import { ignore, settledWithin } from '../../async/waiting.js';
import type { Launch, StartedProcess } from '../platform.js';
import { systemProgram } from './folders.js';
import { endTreesNow, livingMembers, type Member, readSharedTable } from './process-table.js';
import { invocationOf } from './programs.js';
import { watch } from './watchdog.js';

/** Windows stamps a process with a clock that moves in steps of 16 ms, and Node's clock runs between them. */
const CLOCK_ERROR_MS = 40;
/** A process may start another while it is being killed. One of another owner survives, so the tries are bounded. */
const MAX_KILL_ROUNDS = 3;
const AFTER_KILL_MS = 2000;

export async function startInTree(launch: Launch): Promise<StartedProcess> {
  const { file, args, isVerbatim } = invocationOf(launch);
  // A spawn blocks the event loop until the program runs, so only one is done in each turn of the loop.
  await nextFreeTurn();
  const from = Date.now() - CLOCK_ERROR_MS;
  // Not detached: the child would have no console, and each program that it starts would open a window.
  const child = spawn(file, args, {
    env: launch.env,
    cwd: launch.cwd,
    windowsHide: true,
    windowsVerbatimArguments: isVerbatim,
  });
  await once(child, 'spawn');
  return new ProcessTree(child, from);
}

/** Windows has neither process groups nor a signal that asks a program to end. A tree is found by its parents' ids. */
class ProcessTree implements StartedProcess {
  static readonly #living = new Set<ProcessTree>();

  static readonly #onHostExit = (): void => endTreesNow([...ProcessTree.#living].flatMap((tree) => tree.#members));

  static #updateWatchdog(): Promise<unknown> {
    const trees = [...ProcessTree.#living];
    const inputs = trees.flatMap((tree) => (tree.#isEnding ? [] : [tree.child.stdin]));
    return watch(
      trees.flatMap((tree) => tree.#members),
      inputs,
    );
  }

  readonly #exited: Promise<unknown>;
  #root: Member;
  /** All that were seen, by id. Those that have exited may have left orphans. */
  readonly #descendants = new Map<number, Member>();
  #isEnding = false;

  constructor(
    readonly child: ChildProcessWithoutNullStreams,
    from: number,
  ) {
    const pid = child.pid!;
    this.#root = { pid, parent: process.pid, from };
    // Node holds the process until this event, so its id cannot have been given away earlier.
    child.once('exit', () => (this.#root = { pid, from, until: Date.now() }));
    this.#exited = new Promise((resolve) => child.once('exit', resolve));
    if (ProcessTree.#living.size === 0) process.on('exit', ProcessTree.#onHostExit);
    ProcessTree.#living.add(this);
    void ProcessTree.#updateWatchdog();
  }

  get #members(): Member[] {
    return [this.#root, ...this.#descendants.values()];
  }

  async end(closeInput: () => void, graceMs: number): Promise<void> {
    // Find the descendants first: once those in the middle have exited, nothing leads to their children.
    if (this.#root.until === undefined) await this.#findLiving();
    this.#isEnding = true;
    await settledWithin(ProcessTree.#updateWatchdog(), AFTER_KILL_MS);
    closeInput();
    await settledWithin(this.#exited, graceMs);
    await this.#kill();
    await settledWithin(this.#exited, AFTER_KILL_MS);
    ProcessTree.#living.delete(this);
    if (ProcessTree.#living.size === 0) process.off('exit', ProcessTree.#onHostExit);
    await settledWithin(ProcessTree.#updateWatchdog(), AFTER_KILL_MS);
  }

  async #kill(): Promise<void> {
    for (let round = 0; round < MAX_KILL_ROUNDS; round++) {
      const living = await this.#findLiving();
      if (!living) await this.#killWithTaskkill();
      if (!living?.length) break;
      for (const { pid } of living) if (pid !== this.#root.pid) tryOrNothing(() => process.kill(pid, 'SIGKILL'));
      this.child.kill('SIGKILL');
    }
    this.child.kill('SIGKILL');
  }

  /** For a machine that lets no program list processes. It reaches only those whose parents still run. */
  async #killWithTaskkill(): Promise<void> {
    if (this.#root.until !== undefined) return;
    const args = ['/pid', String(this.#root.pid), '/t', '/f'];
    const options = { windowsHide: true, timeout: AFTER_KILL_MS };
    await new Promise((done) => execFile(systemProgram('taskkill.exe'), args, options, done)).catch(ignore);
  }

  /** `undefined` if processes cannot be listed. */
  async #findLiving(): Promise<Member[] | undefined> {
    // As it was before the reading, in which a child that has exited meanwhile may still be.
    const before = this.#root;
    const reading = await readSharedTable();
    if (!reading) return undefined;
    const root = { ...this.#root, parent: before.parent };
    const living = livingMembers(reading.table, [root, ...this.#descendants.values()], reading.readAt);
    for (const member of living) if (member.pid !== root.pid) this.#descendants.set(member.pid, member);
    return living;
  }
}
