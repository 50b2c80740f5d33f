import { parentPort } from 'node:worker_threads';
import type { CallResponse, Program } from './messages.js';
import { Sandbox } from './sandbox.js';

// The worker thread's entry point. It runs one program at a time. An exception becomes the `Worker`'s `error` event.

const port = parentPort!;
let sandbox: Sandbox | undefined;

port.on('message', (message: Program | CallResponse) => {
  if ('id' in message) return sandbox?.settle(message);
  sandbox = new Sandbox(message.limits, (reply) => port.postMessage(reply));
  sandbox.run(message).catch((error: unknown) =>
    // Thrown outside the promise, since the process may be set to ignore unhandled rejections.
    queueMicrotask(() => {
      throw error;
    }),
  );
});
