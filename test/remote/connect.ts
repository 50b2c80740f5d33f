import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';

/** A manager with one server, named `remote`, and a way to call its `echo`. */
export async function connect(config, options = {}) {
  const manager = testManager(options);
  await manager.connectServer('remote', config);
  return { manager, echo: echoOf(manager) };
}

export const echoOf =
  (manager) =>
  async (text = 'hello', options = {}) =>
    textOf(await manager.executeTool('echo', { text }, options));

/** The error with which `work` rejects. */
export const failureOf = (work) =>
  work.then(
    () => Promise.reject(new Error('It was expected to fail.')),
    (error) => error,
  );

/** Runs echo-client.mjs. `started` is its first line, and `end` resolves to its exit code. */
export async function startClientProcess(config, { stateDir = '', env = {} } = {}) {
  const script = fileURLToPath(new URL('echo-client.mjs', import.meta.url));
  const child = spawn(process.execPath, [script, JSON.stringify(config), ...(stateDir ? [stateDir] : [])], {
    env: { ...process.env, ...env },
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const exited = once(child, 'exit');
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const nextLine = async () => (await lines.next()).value;
  return {
    started: await nextLine(),
    echo(text) {
      child.stdin.write(`${text}\n`);
      return nextLine();
    },
    async end() {
      child.stdin.end();
      return (await exited)[0];
    },
  };
}
