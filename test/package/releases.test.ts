import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { projectRoot } from '../support/index.js';
import { run } from './support.js';

const SCRIPTS = {
  agent: /Answer: .*42/,
  'audit-interceptor': /"TIMEOUT"/,
  'code-mode': /^Answer: /m,
  'custom-confirmation': /^Write in the outbox: done\nWrite beside it: DENIED/,
  'service-transport': /Hello/,
  'tcp-transport': /Hello/,
  'tool-changes': /shop updated check_out\n[^]*closed\n$/,
  tour: /drafts__read_text_file -> Hello from the drafts server/,
  workflow: /Notes that mention Friday: release\.md\n$/,
};
/** Each server, with a route that answers without a login and the status that it gives. */
const SERVERS = { express: ['/tools', 200], 'nest/main': ['/tools', 200], 'per-user-gateway': ['', 401] };

describe.each([
  ['0.1.0', 'f5b4d79'],
  ['0.2.0', '1ef2085'],
])('the examples of %s', (version, commit) => {
  const git = (...args) => spawnSync('git', args, { cwd: projectRoot, maxBuffer: Infinity });
  // A shallow clone does not have the release.
  const files = String(git('ls-tree', '-r', '--name-only', commit, 'examples').stdout).split('\n');
  const inRelease = (table) => Object.entries(table).filter(([name]) => files.includes(`examples/${name}.ts`));
  // Inside the project, so that they find the built package by its own name, and its peers.
  const folder = join(projectRoot, `.release-${version}`);
  const node = (name) => ['--import', 'tsx', `examples/${name}.ts`];

  beforeAll(() => {
    mkdirSync(folder);
    symlinkSync(join(projectRoot, 'node_modules'), join(folder, 'node_modules'));
    if (files.length > 1)
      execFileSync('tar', ['-x', '-C', folder], { input: git('archive', commit, 'examples').stdout });
    // Its own manifest would hide the package's name from this example.
    rmSync(join(folder, 'examples/local-embeddings/package.json'), { force: true });
    const config = { extends: '../tsconfig.json', compilerOptions: { paths: {} }, include: ['examples'] };
    writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify(config));
  });
  afterAll(() => rmSync(folder, { recursive: true }));

  it.runIf(files.length > 1)('compile', async () => {
    expect(await run(folder, 'npx', 'tsc', '-p', '.')).toBe('');
  });

  it.each(inRelease(SCRIPTS))('run %s', async (name, output) => {
    expect(await run(folder, process.execPath, ...node(name))).toMatch(output);
  });

  it.each(inRelease(SERVERS))('serve %s', async (name, [path, status]) => {
    const env = { ...process.env, PORT: '0' };
    const child = spawn(process.execPath, node(name), { cwd: folder, env, stdio: ['ignore', 'pipe', 'inherit'] });
    onTestFinished(() => void child.kill('SIGKILL'));
    const url = await new Promise((resolve, reject) => {
      let output = '';
      child.once('exit', () => reject(new Error(`It ended early: ${output}`)));
      child.stdout.on('data', (chunk) => {
        const [, address] = /(?:Listening|MCP) on (\S+)\n/.exec((output += chunk)) ?? [];
        if (address) resolve(address);
      });
    });
    expect((await fetch(url + path)).status).toBe(status);
  });
});
