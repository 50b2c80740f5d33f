import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path/posix';
import { expect, it } from 'vitest';
import { projectRoot } from '../support/index.js';

/** Every relative import of the source, types and dynamic ones too, as `[importer, imported]`. */
const imports = ['src', 'plugins']
  .flatMap((top) =>
    readdirSync(join(projectRoot, top), { recursive: true }).map((file) => join(top, file.replaceAll('\\', '/'))),
  )
  .filter((file) => file.endsWith('.ts'))
  .flatMap((file) =>
    [...readFileSync(join(projectRoot, file), 'utf8').matchAll(/(?:from|import\(?)\s*'(\.[^']+)\.js'/g)].map(
      ([, path]) => [file, join(dirname(file), `${path}.ts`)],
    ),
  );

/** What is left after removing, again and again, each edge that nothing leads to or that leads nowhere. */
function knotsIn(edges) {
  const [sources, targets] = [0, 1].map((end) => new Set(edges.map((edge) => edge[end])));
  const kept = edges.filter(([from, to]) => targets.has(from) && sources.has(to));
  return kept.length < edges.length ? knotsIn(kept) : [...new Set(kept.map((edge) => edge.join(' -> ')))];
}

it('asks for the operating system in one file only', () => {
  const asks = (file) => /process\.platform|\b(os\.)?platform\(\)/.test(readFileSync(join(projectRoot, file), 'utf8'));
  expect([...new Set(imports.flat())].filter(asks)).toEqual(['src/support/platform/index.ts']);
});

it('has no circle of imports between files', () => {
  expect(imports.length).toBeGreaterThan(1000);
  expect(knotsIn(imports)).toEqual([]);
  const [from, to] = imports[0];
  expect(knotsIn([...imports, [to, from]])).toContain(`${to} -> ${from}`);
});

it('has no circle of imports between folders, unless one contains the other', () => {
  const areApart = ([a, b]) => !`${a}/`.startsWith(`${b}/`) && !`${b}/`.startsWith(`${a}/`);
  expect(knotsIn(imports.map((edge) => edge.map(dirname)).filter(areApart))).toEqual([]);
});
