import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { unixOnly } from '../support/platform.js';

const program = fileURLToPath(new URL('two-calls.mjs', import.meta.url));

/** Runs the program on a pseudo-terminal, which `script` provides. */
function runInTerminal() {
  unixOnly('a pseudo-terminal');
  const command =
    process.platform === 'linux'
      ? ['-qec', 'exec "$NODE" "$PROGRAM"', '/dev/null']
      : ['-q', '/dev/null', process.execPath, program];
  const child = spawn('script', command, {
    env: { ...process.env, SHELL: '/bin/sh', NODE: process.execPath, PROGRAM: program },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  let screen = '';
  child.stdout.setEncoding('utf8').on('data', (text) => (screen += text));
  return {
    screen: () => screen,
    type: (keys) => child.stdin.write(keys),
    question: (number) => expect.poll(() => screen.split('Allow?').length - 1, { timeout: 40_000 }).toBe(number),
    exited: once(child, 'close').then(([code]) => code),
  };
}

test('two waiting calls are asked in turn, type-ahead answers neither, and the process exits', async () => {
  const { screen, type, question, exited } = runInTerminal();
  type('a\ra');
  await question(1);
  expect(screen()).not.toContain('second');
  type('y\ry\ry');
  await question(2);
  type('\r');
  expect(await exited).toBe(0);
  expect(screen()).toContain('first ran, second DENIED');
});

test('Ctrl-C at a question ends the program', async () => {
  const { screen, type, question, exited } = runInTerminal();
  await question(1);
  type('\x03');
  expect(await exited).toBe(130);
  expect(screen()).not.toContain('first ran');
});

test('the default with no terminal denies', async () => {
  const { stdout } = await promisify(execFile)(process.execPath, [program]);
  expect(stdout).toBe('first DENIED, second DENIED\n');
});
