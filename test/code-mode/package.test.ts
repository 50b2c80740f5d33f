import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';
import { projectRoot, tempDir } from '../support/index.js';
import { symlink } from '../support/platform.js';

const node = async (cwd, ...args) => promisify(execFile)(process.execPath, args, { cwd });
const SCRIPT = `
  import { createClientManager } from 'mcp-patchbay';
  import { CodeMode } from 'mcp-patchbay/code-mode';
  const run = new CodeMode(createClientManager()).run('console.log("quiet"); return 6 * 7');
  console.log(await run.then(({ value }) => value, ({ code, message }) => code + ' ' + message));`;

it('runs from the built package, prints nothing, and lets the process end', async () => {
  expect(await node(projectRoot, '--input-type=module', '-e', SCRIPT)).toEqual({ stdout: '42\n', stderr: '' });
});

const MANIFEST = JSON.parse(readFileSync(join(projectRoot, 'package.json'), 'utf8'));
const PEERS = ['quickjs-emscripten-core', '@jitl/quickjs-wasmfile-release-sync', 'sucrase'];
const PINNED = PEERS.map((name) => `${name}@${/^\^(0\.\d+|\d+)/.exec(MANIFEST.peerDependencies[name])[1]}`).join(' ');

it.each([
  ['a clone', '.', [], `npm install ${PEERS.join(' ')} --prefix ROOT`],
  ['a project', 'node_modules/p', ['package.json'], `npm install ${PEERS.join(' ')} --prefix ROOT`],
  [
    'npx',
    '_npx/1 2/node_modules/p',
    ['_npx/1 2/package.json'],
    `npm install ${PEERS.join(' ')} --prefix 'ROOT/_npx/1 2'`,
  ],
  ['a global install', 'lib/node_modules/p', [], `npm install -g ${PINNED} --prefix ROOT`],
  ['a global pnpm', '.pnpm/p@1/node_modules/p', ['pnpm-lock.yaml'], `pnpm add -g ${PINNED}`],
  ['pnpm', 'node_modules/.pnpm/p@1/node_modules/p', ['pnpm-lock.yaml'], `pnpm add ${PINNED} --dir ROOT`],
])('says how to install the optional peers for %s', async (_, place, files, command) => {
  const root = realpathSync(tempDir());
  const folder = join(root, place);
  for (const name of ['dist', 'package.json']) cpSync(join(projectRoot, name), join(folder, name), { recursive: true });
  for (const file of files) writeFileSync(join(root, file), '{}');
  for (const name of Object.keys(MANIFEST.dependencies)) {
    const link = join(folder, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlink(join(projectRoot, 'node_modules', name), link);
  }
  const { stdout } = await node(folder, '--input-type=module', '-e', SCRIPT);
  expect(/^INVALID_CONFIG .*Run: (.*)/.exec(stdout)[1]).toBe(command.replace('ROOT', root));
});

it("joins two real servers' data in the example, and shows the model far less of it", async () => {
  const { stdout } = await node(projectRoot, '--import', 'tsx', 'examples/code-mode.ts');
  expect(JSON.parse(/^Answer: (.*)/m.exec(stdout)[1])).toHaveLength(3);
  const [calls, program] = ['call by call', 'one program'].map((row) =>
    RegExp(`${row}.*`).exec(stdout)[0].match(/\d+/g),
  );
  expect(program[2] * 5).toBeLessThan(Number(calls[2]));
});
