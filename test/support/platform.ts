import { spawnSync } from 'node:child_process';
import { lstatSync, statSync, symlinkSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { TestRunner } from 'vitest';

export const isWindows = process.platform === 'win32';

/** Not for a concurrent test, which must use the `skip` of its own context. */
const skip = (why) => TestRunner.getCurrentTest().context.skip(why);

/** Says that the running test is about Unix alone, and skips it on Windows. */
export function unixOnly(what) {
  if (isWindows) skip(`Unix only: ${what}`);
}

/** Skips the running test on a Windows that lacks a program. Elsewhere the program must be there. */
export function needsProgram(name) {
  if (isWindows && spawnSync(name, ['--version']).status !== 0) skip(`${name} is not installed`);
}

/** Makes a symbolic link, or skips the test where Windows does not let this user make one. */
export function symlink(target, path) {
  if (!isWindows) return symlinkSync(target, path);
  try {
    const isFolder = statSync(resolve(dirname(path), target), { throwIfNoEntry: false })?.isDirectory();
    symlinkSync(target, path, isFolder ? 'junction' : 'file');
    lstatSync(path);
  } catch {
    skip('Links cannot be made here');
  }
}
