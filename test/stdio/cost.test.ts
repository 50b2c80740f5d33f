import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { projectRoot } from '../support/index.js';

const HOST = join(projectRoot, 'test/stdio/counting-host.mjs');

test.each([
  ['a log that nobody listens to', { kind: 'log' }, 0],
  ['a log for logs$', { kind: 'log', listensToLogs: true }, 800],
  ['a log for onLog', { kind: 'log', hasCallbacks: true }, 800],
  ['a log among abandoned calls', { kind: 'log', listensToLogs: true, areAbandoned: true }, 800],
  ['a progress report', { kind: 'progress', hasCallbacks: true }, 800],
  ['another notification', { kind: 'notification', hasCallbacks: true }, 800],
])('%s takes about the same work with 3,000 open calls as with 300', async (_name, scenario, delivered) => {
  const { stdout } = await promisify(execFile)(process.execPath, [HOST, JSON.stringify(scenario)]);
  const [few, many] = JSON.parse(stdout);
  expect([few.delivered, many.delivered]).toEqual([delivered, delivered]);
  expect(few.blocks).toBeGreaterThan(800);
  // The count varies with how the pipe splits the messages into chunks.
  expect(many.blocks).toBeLessThan(few.blocks * 3);
});
