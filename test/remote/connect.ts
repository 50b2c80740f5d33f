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
