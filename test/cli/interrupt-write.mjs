// Preloaded into the command. Once it has written its new text, and before that replaces the file, this sends it the
// signal INTERRUPT_WITH, or writes RIVAL_TEXT to RIVAL_FILE as another program would.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';

const { INTERRUPT_WITH: signal, RIVAL_FILE, RIVAL_TEXT } = process.env;
const handle = await open(process.execPath);
const prototype = Object.getPrototypeOf(handle);
await handle.close();
const { sync } = prototype;

prototype.sync = async function () {
  prototype.sync = sync;
  if (RIVAL_FILE) writeFileSync(RIVAL_FILE, RIVAL_TEXT);
  if (signal) {
    const alive = setInterval(() => {}, 1000);
    process.kill(process.pid, signal);
    await once(process, signal);
    clearInterval(alive);
  }
  return sync.call(this);
};
