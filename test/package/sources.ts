import { cpSync } from 'node:fs';
import { basename } from 'node:path';
import { inject } from 'vitest';
import { projectRoot, tempDir } from '../support/index.js';
import { run } from './support.js';

/** A repository of the files as they stand, committed or not. */
async function gitUrl() {
  const folder = tempDir();
  cpSync(projectRoot, folder, {
    recursive: true,
    filter: (path) => !/^(\.git|dist|node_modules|\.doc-samples|\.release-.*)$/.test(basename(path)),
  });
  await run(folder, 'git', 'init', '--quiet');
  await run(folder, 'git', 'add', '.');
  await run(
    folder,
    'git',
    '-c',
    'user.name=test',
    '-c',
    'user.email=test@example.invalid',
    'commit',
    '--quiet',
    '-m',
    'Test',
  );
  return `git+file://${folder}`;
}

export const INSTALL_SOURCES = [
  ['the tarball', async () => inject('tarball')],
  ['a git URL', gitUrl],
] as const;
