import { once } from 'node:events';
import { withBigInts, stringifyExactly } from '../../support/json/exact-json.js';
import { startThread } from '../../support/async/threads.js';
import { Semaphore } from '../../support/async/semaphore.js';
import type { SchemaRole } from './compile.js';
import type { Schema } from '../subschemas.js';

export interface CheckJob {
  readonly schema: Schema;
  readonly role: SchemaRole;
  /** As text, which takes the host a fraction of the time of a structured clone. */
  readonly json: string;
  readonly extraMs: number;
}

const oneAtATime = new Semaphore(1);

/** Checks a value off the event loop, and says what is wrong with it. One runs at a time, since each holds a copy. */
export function checkInThread(value: unknown, job: Omit<CheckJob, 'json'>): Promise<string | undefined> {
  return oneAtATime.run(async () => {
    const workerData: CheckJob = { ...job, json: stringifyExactly(withBigInts(value)) };
    const thread = startThread('check-worker', import.meta.url, { workerData });
    const [answer] = (await once(thread, 'message')) as [string | undefined];
    await thread.terminate();
    return answer;
  }, {});
}
