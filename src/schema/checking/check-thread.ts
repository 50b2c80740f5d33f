import { once } from 'node:events';
import { withBigInts, stringifyExactly } from '../../support/json/exact-json.js';
import { startThread } from '../../support/async/threads.js';
import { Semaphore } from '../../support/async/semaphore.js';
import type { SchemaRole } from './compile.js';
import type { Schema } from '../reading.js';

export interface CheckJob {
  readonly schema: Schema;
  readonly role: SchemaRole;
  /** The value as JSON text, which is much faster for the main thread to send than a structured clone. */
  readonly json: string;
  readonly extraMs: number;
}

const oneAtATime = new Semaphore(1);

/** Validates a value in a worker thread. Only one runs at a time, since each holds a copy of its value. */
export function checkInThread(value: unknown, job: Omit<CheckJob, 'json'>): Promise<string | undefined> {
  return oneAtATime.run(async () => {
    const workerData: CheckJob = { ...job, json: stringifyExactly(withBigInts(value)) };
    const thread = startThread('check-worker', import.meta.url, { workerData });
    const [answer] = (await once(thread, 'message')) as [string | undefined];
    await thread.terminate();
    return answer;
  }, {});
}
