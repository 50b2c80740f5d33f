import { parentPort, workerData } from 'node:worker_threads';
import { parseExactly } from '../../support/json/exact-json.js';
import { ignore } from '../../support/async/waiting.js';
import type { CheckJob } from './check-thread.js';
import { compileSchema } from './compile.js';
import { describe } from './validators.js';

// The entry point of a thread that validates one value. An exception or a timeout becomes the `Worker`'s `error` event.

const { schema, role, json, extraMs } = workerData as CheckJob;
const port = parentPort!;
const validate = await compileSchema(schema, role, ignore, extraMs);
port.postMessage(describe(await validate(parseExactly(json))));
