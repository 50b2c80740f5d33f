import { once } from 'node:events';
import type { Worker } from 'node:worker_threads';
import { startThread } from '../../support/async/threads.js';
import { inTurn, TenantTurns, type WorkOwner } from '../../support/async/turns.js';
import { ignore } from '../../support/async/waiting.js';
import { type CheckJob, runLongCheck, type Verdict } from './long-check.js';

/** A tenant has one at a time, so there is one left for the others. */
const MAX_THREADS = 2;
const MAX_HEAP_MB = 512;
const IDLE_MS = 10_000;
/** For a process that cannot start the thread, as when this package is bundled. */
const WITHOUT_THREAD = { ms: 200, maxMs: 200 };

const turns = new TenantTurns(MAX_THREADS);
/** Each with the timer that ends it. */
const idle = new Map<Worker, NodeJS.Timeout>();

/** Checks a value in a worker thread, which is stopped if the request ends. The job is made only when its turn comes. */
export function checkInThread(owner: WorkOwner, makeJob: () => CheckJob): Promise<Verdict> {
  const { signal } = owner;
  return turns.run(owner, async () => {
    const job = await inTurn(owner, makeJob);
    const thread = takeIdle() ?? (await start().catch(ignore));
    if (!thread) return runLongCheck(job, { owner, ...WITHOUT_THREAD }, false);
    let isWorking = false;
    try {
      signal.throwIfAborted();
      thread.postMessage(job);
      isWorking = true;
      const [verdict] = (await once(thread, 'message', { signal })) as [Verdict];
      isWorking = false;
      return verdict;
    } finally {
      if (isWorking) await thread.terminate();
      else keepIdle(thread);
    }
  });
}

async function start(): Promise<Worker> {
  const resourceLimits = { maxOldGenerationSizeMb: MAX_HEAP_MB };
  const thread = startThread('check-worker', import.meta.url, { resourceLimits });
  await once(
    thread.on('error', () => idle.delete(thread)),
    'message',
  );
  return thread;
}

/** The thread that was used last, which is the likeliest to have the schema compiled. */
function takeIdle(): Worker | undefined {
  const [thread, timer] = [...idle].at(-1) ?? [];
  clearTimeout(timer);
  if (thread && idle.delete(thread)) thread.ref();
  return thread;
}

function keepIdle(thread: Worker): void {
  thread.unref();
  idle.set(thread, setTimeout(() => idle.delete(thread) && void thread.terminate(), IDLE_MS).unref());
}
