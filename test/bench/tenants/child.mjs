// Both ends of the requests that the benchmark makes of its processes.

import { fork } from 'node:child_process';
import { once } from 'node:events';

const STDERR_CHARS = 8000;

export class Child {
  /** The end of what it has written to stderr. */
  stderr = '';
  isAlive = true;
  #process;
  #closed;
  #lastId = 0;
  #waiting = new Map();

  /** `onReport` gets the messages that answer no request. */
  constructor(file, { env, execArgv = [], onReport }) {
    this.#process = fork(new URL(file, import.meta.url), { env, execArgv, stdio: ['ignore', 'ignore', 'pipe', 'ipc'] });
    this.#process.stderr
      .setEncoding('utf8')
      .on('data', (text) => (this.stderr = (this.stderr + text).slice(-STDERR_CHARS)));
    this.#process.on('message', (message) => (message.id ? this.#settle(message) : onReport(message)));
    this.#closed = once(this.#process, 'close').then(() => {
      this.isAlive = false;
      for (const id of this.#waiting.keys()) this.#settle({ id, error: `${file} has ended.\n${this.stderr}` });
    });
  }

  ask(method, params) {
    return new Promise((resolve, reject) => {
      const id = ++this.#lastId;
      this.#waiting.set(id, { resolve, reject });
      this.#process.send({ id, method, params }, (error) => error && this.#settle({ id, error: error.message }));
    });
  }

  get closed() {
    return this.#closed;
  }

  stop() {
    this.#process.kill('SIGKILL');
    return this.#closed;
  }

  #settle({ id, result, error }) {
    if (error) this.#waiting.get(id)?.reject(new Error(error));
    else this.#waiting.get(id)?.resolve(result);
    this.#waiting.delete(id);
  }
}

export function serveParent(methods) {
  process.on('disconnect', () => process.exit());
  process.on('message', async ({ id, method, params }) => {
    try {
      process.send({ id, result: await methods[method](params) });
    } catch (error) {
      process.send({ id, error: error.stack });
    }
  });
}
