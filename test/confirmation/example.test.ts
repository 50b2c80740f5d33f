import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { projectRoot } from '../support/index.js';

test('the custom confirmation example allows, denies and passes on', async () => {
  const args = ['--import', 'tsx', 'examples/custom-confirmation.ts'];
  const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: projectRoot });
  expect(stdout.trim().split('\n')).toEqual([
    'Write in the outbox: done',
    expect.stringMatching(/^Write beside it: DENIED.*only in the outbox/),
    'Read: done',
    expect.stringMatching(/^Move: DENIED/),
  ]);
});
