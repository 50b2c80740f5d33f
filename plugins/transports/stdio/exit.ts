import type { ChildProcess } from 'node:child_process';

/** The exit codes of `env`, a Unix shell and a batch file that has not found a program. */
const PROGRAM_NOT_FOUND: readonly unknown[] = [127, 9009];

export function describeExit({ exitCode, signalCode }: ChildProcess): string {
  if (signalCode) return `The process was ended by ${signalCode}.`;
  const remedy = ' A program that it needs is probably not on its PATH: add that folder to PATH in "env".';
  return `The process exited with code ${exitCode}.${PROGRAM_NOT_FOUND.includes(exitCode) ? remedy : ''}`;
}
