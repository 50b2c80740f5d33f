import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { projectRoot } from '../support/index.js';
import { run, samplesIn } from './support.js';

const pages = ['README.md', 'CHANGELOG.md', ...readdirSync(join(projectRoot, 'docs')).map((name) => `docs/${name}`)];

it('type-checks every code sample against the built package', async () => {
  // Inside the project, so that the samples find the package by its own name, and its peers.
  const folder = join(projectRoot, '.doc-samples');
  mkdirSync(folder, { recursive: true });
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const files = pages.flatMap((page) =>
    samplesIn(page, 'ts').map(({ code, line }) => {
      const file = `${basename(page, '.md')}-line-${line}.ts`;
      writeFileSync(join(folder, file), `${code}\nexport {};\n`);
      return file;
    }),
  );
  const config = { extends: '../tsconfig.json', compilerOptions: { paths: {} }, files, include: [] };
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify(config));
  expect(files.length).toBeGreaterThan(10);
  expect(await run(projectRoot, 'npx', 'tsc', '-p', folder)).toBe('');
});

it('links only to files and headings that exist', () => {
  const read = (path) => readFileSync(path, 'utf8').replace(/^```[^]*?^```/gm, '');
  const anchorOf = (heading) =>
    heading
      .replace(/^#+ /, '')
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-');
  const broken = pages.flatMap((page) =>
    [
      ...read(join(projectRoot, page))
        .replace(/`[^`\n]*`/g, 'code')
        .matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g),
    ].flatMap(([link, path, anchor]) => {
      const target = join(projectRoot, path ? join(dirname(page), path) : page);
      const isThere =
        existsSync(target) &&
        (!anchor ||
          read(target)
            .match(/^#+ .*/gm)
            .map(anchorOf)
            .includes(anchor));
      return isThere ? [] : [`${page} ${link}`];
    }),
  );
  expect(broken).toEqual([]);
});
