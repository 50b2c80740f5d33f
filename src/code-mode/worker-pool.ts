import type { Worker } from 'node:worker_threads';
import { startThread } from '../support/async/threads.js';

const MAX_IDLE = 2;
const IDLE_MS = 30_000;
/** A call in QuickJS uses much more of the thread's stack than of QuickJS's own. */
const STACK_MB = 32;

/** Starting a thread takes longer than most programs, so a few idle ones are kept. They let the process exit. */
const idle = new Map<Worker, NodeJS.Timeout>();

export function takeWorker(): Worker {
  const [worker = startWorker()] = idle.keys();
  forget(worker);
  worker.ref();
  return worker;
}

/** Returns a worker whose program has finished normally to the pool. The next program gets a new QuickJS instance. */
export function releaseWorker(worker: Worker): void {
  const terminate = (): void => {
    forget(worker);
    void worker.terminate();
  };
  if (idle.size >= MAX_IDLE) return terminate();
  worker.unref();
  idle.set(worker, setTimeout(terminate, IDLE_MS).unref());
}

function forget(worker: Worker): void {
  clearTimeout(idle.get(worker));
  idle.delete(worker);
}

function startWorker(): Worker {
  const worker = startThread('worker', import.meta.url, { resourceLimits: { stackSizeMb: STACK_MB } });
  return worker.on('error', () => forget(worker)).on('exit', () => forget(worker));
}
