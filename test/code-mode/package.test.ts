import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';
import { projectRoot, tempDir } from '../support/index.js';

const node = async (cwd, ...args) => promisify(execFile)(process.execPath, args, { cwd });
const SCRIPT = `
  import { createClientManager } from 'mcp-patchbay';
  import { CodeMode } from 'mcp-patchbay/code-mode';
  const run = new CodeMode(createClientManager()).run('console.log("quiet"); return 6 * 7');
  console.log(await run.then(({ value }) => value, ({ code, message }) => code + ' ' + message));`;

it('runs from the built package, prints nothing, and lets the process end', async () => {
  expect(await node(projectRoot, '--input-type=module', '-e', SCRIPT)).toEqual({ stdout: '42\n', stderr: '' });
});

it('says what to install where the optional peers are missing', async () => {
  const folder = tempDir();
  for (const name of ['dist', 'package.json']) cpSync(join(projectRoot, name), join(folder, name), { recursive: true });
  for (const name of Object.keys(JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')).dependencies)) {
    const link = join(folder, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(projectRoot, 'node_modules', name), link, 'junction');
  }
  const { stdout } = await node(folder, '--input-type=module', '-e', SCRIPT);
  expect(stdout).toMatch(/^INVALID_CONFIG .*npm install quickjs-emscripten-core @jitl\/\S+ sucrase/);
});

it("joins two real servers' data in the example, and shows the model far less of it", async () => {
  const { stdout } = await node(projectRoot, '--import', 'tsx', 'examples/code-mode.ts');
  expect(JSON.parse(/^Answer: (.*)/m.exec(stdout)[1])).toHaveLength(3);
  const [calls, program] = ['call by call', 'one program'].map((row) =>
    RegExp(`${row}.*`).exec(stdout)[0].match(/\d+/g),
  );
  expect(program[2] * 5).toBeLessThan(Number(calls[2]));
});
