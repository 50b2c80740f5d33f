import { Worker } from 'node:worker_threads';

const MOST_IDLE = 2;
const IDLE_MS = 30_000;
/** The engine's calls take much more of the thread's stack than of its own. */
const STACK_MB = 32;

/** Starting a thread costs more than most programs, so a few are kept. They hold no process open. */
const idle = new Map<Worker, NodeJS.Timeout>();

export function takeWorker(): Worker {
  const [worker = startWorker()] = idle.keys();
  forget(worker);
  worker.ref();
  return worker;
}

/** For a worker whose program has ended by itself. The next program gets a new engine in it. */
export function releaseWorker(worker: Worker): void {
  const terminate = (): void => {
    forget(worker);
    void worker.terminate();
  };
  if (idle.size >= MOST_IDLE) return terminate();
  worker.unref();
  idle.set(worker, setTimeout(terminate, IDLE_MS).unref());
}

function forget(worker: Worker): void {
  clearTimeout(idle.get(worker));
  idle.delete(worker);
}

function startWorker(): Worker {
  // The host's flags, such as --input-type, may not suit the worker.
  const options = { execArgv: [], resourceLimits: { stackSizeMb: STACK_MB } };
  const worker = import.meta.url.endsWith('.ts')
    ? new Worker(sourceLoader(), options)
    : new Worker(new URL('./worker.js', import.meta.url), options);
  return worker.on('error', () => forget(worker)).on('exit', () => forget(worker));
}

/** When the package runs from its source, the thread needs a TypeScript loader of its own. */
function sourceLoader(): URL {
  const [api, here] = [import.meta.resolve('tsx/esm/api'), import.meta.url].map((url) => JSON.stringify(url));
  const script = `import { tsImport } from ${api}; await tsImport('./worker.ts', ${here});`;
  return new URL(`data:text/javascript,${encodeURIComponent(script)}`);
}
