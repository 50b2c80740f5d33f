import { execFileSync } from 'node:child_process';
import { expect, it } from 'vitest';
import { projectRoot } from '../support/index.js';
import { specifierOf, subpaths } from './support.js';

it.each(subpaths)('keeps the names of the classes and functions of %s through the build', (subpath) => {
  const program = `
    const functions = Object.entries(await import('${specifierOf(subpath)}')).filter(([, value]) => typeof value === 'function');
    console.log(JSON.stringify(functions.map(([exported, { name }]) => [exported, name])));`;
  const names = JSON.parse(
    execFileSync(process.execPath, ['--input-type=module', '-e', program], { cwd: projectRoot }),
  );
  expect(names.length).toBeGreaterThan(0);
  expect(names.filter(([exported, name]) => exported !== name)).toEqual([]);
});
