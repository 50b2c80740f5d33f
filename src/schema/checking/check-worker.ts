import { parentPort } from 'node:worker_threads';
import type { TimeLimit } from '../time-limit.js';
import { type CheckJob, runLongCheck } from './long-check.js';

// The entry point of a thread that checks one value at a time. Its first message says that it has started.

/** The owner never aborts, since the whole thread is stopped when a job's call ends. */
const LIMIT: TimeLimit = { owner: { signal: new AbortController().signal }, ms: 400, maxMs: 10_000 };

const port = parentPort!;
port.on('message', (job: CheckJob) => void runLongCheck(job, LIMIT, true).then((verdict) => port.postMessage(verdict)));
port.postMessage('started');
