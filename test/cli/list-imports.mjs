// Preloaded, it appends the URL of each module that the command imports to IMPORTS_FILE.

import { appendFileSync } from 'node:fs';
import { register } from 'node:module';
import { isMainThread } from 'node:worker_threads';

if (isMainThread) register(import.meta.url);

export function load(url, context, next) {
  appendFileSync(process.env.IMPORTS_FILE, `${url}\n`);
  return next(url, context);
}
