import { type ChildProcessByStdio, spawn } from 'node:child_process';
import type { Writable } from 'node:stream';
import { ignore } from '../../async/waiting.js';

/** Keeps a list of process groups, from lines such as `+ 123` and `- 123`, and ends them when its stdin closes. */
const SCRIPT = `
groups=' '
while read -r change group; do
  case $change in
    +) groups="$groups-$group " ;;
    -) groups="\${groups%% -$group *} \${groups#* -$group }" ;;
  esac
done
kill -s TERM -- $groups
sleep 1
kill -s KILL -- $groups`;

const watched = new Set<number>();
let shell: { process: ChildProcessByStdio<Writable, null, null>; gone: Promise<unknown> } | undefined;

/**
 * Ends a process group when this process ends, for whatever reason. One shell, which runs only while there are groups,
 * waits for its stdin to close. That needs no signal handler, and also works after SIGKILL.
 */
export function watchGroup(group: number): void {
  if (watched.has(group)) return;
  watched.add(group);
  if (shell) tell('+', group);
  else startShell();
}

/** Stops watching a group. If it was the last, this resolves when the shell has exited. */
export async function unwatchGroup(group: number): Promise<void> {
  if (!watched.delete(group) || !shell) return;
  if (watched.size > 0) return tell('-', group);
  const { process: last, gone } = shell;
  shell = undefined;
  last.ref();
  last.kill('SIGKILL');
  await gone;
}

function tell(change: '+' | '-', group: number): void {
  // If file descriptors have run out, the child has no stdin.
  shell?.process.stdin?.write(`${change} ${group}\n`);
}

function startShell(): void {
  const child = spawn('/bin/sh', ['-c', SCRIPT, 'patchbay-watchdog'], {
    stdio: ['pipe', 'ignore', 'ignore'],
    env: { PATH: process.env.PATH },
    cwd: '/',
    detached: true,
  });
  const gone = new Promise((resolve) => child.on('exit', resolve).on('error', resolve)).then(() => {
    if (shell?.process === child) shell = undefined;
  });
  child.stdin?.on('error', ignore);
  child.unref();
  shell = { process: child, gone };
  for (const group of watched) tell('+', group);
}
