import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { FileStore } from 'mcp-patchbay';
import { expect, it } from 'vitest';
import { browse, startProtectedServer } from '../oauth/provider.js';
import { fixture, tempDir } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { hold } from './contract.js';
import { needsProgram } from '../support/platform.js';

/** A git checkout with these files. `staged` runs `git add -A`, with none of this machine's ignore rules. */
function checkout(files = {}) {
  needsProgram('git');
  const root = tempDir();
  const env = { PATH: process.env.PATH, HOME: root, GIT_CONFIG_NOSYSTEM: '1' };
  const git = (...args) => execFileSync('git', args, { cwd: root, env, encoding: 'utf8', stdio: 'pipe' });
  const write = (name, text) => {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), text);
  };
  git('init');
  for (const [name, text] of Object.entries(files)) write(name, text);
  const staged = () => (git('add', '-A'), git('ls-files').split('\n').filter(Boolean));
  return { root, write, staged, read: (name) => readFileSync(join(root, name), 'utf8') };
}

/** Leaves a file in each subfolder of the store, and gives the function that frees the lock. */
async function fill(folder) {
  const store = new FileStore(folder);
  await store.set('oauth-tokens/id', 'secret');
  await store.expireAfter('oauth-tokens/id', 60_000);
  writeFileSync(join(folder, 'drafts', `${randomUUID()}.draft`), 'secret');
  return hold(store, 'oauth-tokens/id');
}

it.each(['.patchbay', '.'])('git stages nothing of a login in the stateDir %s', async (name) => {
  const [{ root, staged }, { url, auth }] = [checkout({ 'app.js': '' }), await startProtectedServer()];
  const manager = testManager({ stateDir: join(root, name), oauth: { openUrl: browse } });
  await manager.connectServer('remote', { url });
  await manager.close();
  expect([auth.accessTokens.size, staged()]).toEqual([1, ['app.js']]);
});

it.each(['state-v1', 'state-0.2.0'])('a read is enough to keep %s out of git', async (name) => {
  const { root, staged } = checkout();
  cpSync(fixture(name), join(root, 'state'), { recursive: true });
  await new FileStore(join(root, 'state')).get('any');
  expect(staged()).toEqual([]);
});

it("neither hides nor changes the user's files in a folder that holds them too", async () => {
  const files = { '.gitignore': 'dist', 'drafts/novel.draft': '', 'notes.md': '', 'records/sales_2026.csv': '' };
  const { root, staged, read } = checkout({ ...files, 'dist/app.js': '' });
  const release = await fill(root);
  expect([staged(), read('.gitignore')]).toEqual([Object.keys(files), 'dist']);
  await release();
});

it("adds its rule once to the user's .gitignore in a subfolder of the same name", async () => {
  const { root, staged, read } = checkout({ 'records/.gitignore': '*.bak', 'records/old.bak': '' });
  await (await fill(root))();
  const rules = read('records/.gitignore');
  await (await fill(root))();
  expect([staged(), read('records/.gitignore')]).toEqual([['records/.gitignore'], rules]);
});

it('hides no file that the user puts in the state folder later, and survives its removal', async () => {
  const { root, write, staged } = checkout();
  const [folder, store] = [join(root, 'state'), new FileStore(join(root, 'state'))];
  await store.set('key', 'secret');
  rmSync(folder, { recursive: true });
  await store.set('key', 'secret');
  expect(staged()).toEqual([]);
  const release = await fill(folder);
  write('state/README.md', '');
  expect(staged()).toEqual(['state/README.md']);
  await release();
});
