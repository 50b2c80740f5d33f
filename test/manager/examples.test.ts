import { execFile, execFileSync } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';
import { projectRoot, tempDir } from '../support/index.js';
import { isWindows } from '../support/platform.js';

const run = (name, env = {}) =>
  promisify(execFile)(process.execPath, ['--import', 'tsx', `examples/${name}.ts`], {
    cwd: projectRoot,
    env: { ...process.env, ...env },
  });

it('runs the tour, and leaves no process', async () => {
  const folder = tempDir();
  const { stdout } = await run('tour', { TMPDIR: folder });
  expect(stdout).toMatch(
    /notes: \+\d+ tools \(read_file,.*\n {2}drafts: \+\d+ tools \(drafts__read_file,.*\n {2}memory: \+/,
  );
  expect(stdout).toContain('read_text_file -> Hello from the notes server.');
  expect(stdout).toContain('drafts__read_text_file -> Hello from the drafts server.');
  expect(stdout).toMatch(/DENIED: .*"write_file"/);
  // test/windows shows that no process is left there.
  if (isWindows) return;
  expect(execFileSync('ps', ['-A', '-ww', '-o', 'args='], { encoding: 'utf8' })).not.toContain(folder);
});

it('runs the example of tool changes', async () => {
  expect((await run('tool-changes')).stdout.trim().split('\n')).toEqual([
    'shop added sign_in',
    'shop added check_out',
    'shop removed sign_in',
    'shop updated check_out',
    'shop removed check_out',
    'closed',
  ]);
});

it('runs the workflow across servers', async () => {
  expect((await run('workflow')).stdout).toMatch(/memory search_nodes: ok\nNotes that mention Friday: release\.md\n$/);
});

it('runs the audit interceptor', async () => {
  const records = (await run('audit-interceptor')).stdout.trim().split('\n');
  expect(records.map((line) => Object.values(JSON.parse(line)).join(' '))).toEqual([
    'user-17 everything tools/call echo ok',
    'user-17 everything prompts/get simple-prompt ok',
    'user-17 everything tools/call trigger-long-running-operation TIMEOUT',
  ]);
});
