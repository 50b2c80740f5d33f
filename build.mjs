// Writes dist/. After tsc, the package's own modules are joined into a few chunks, since Node takes longer to find and
// open 200 small files than to run them. Dependencies are not bundled. esbuild is not given the TypeScript, because it
// would turn the private members of decorated classes into slow WeakMaps.
import { execSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { build } from 'esbuild';

const manifest = JSON.parse(readFileSync('package.json', 'utf8'));
const published = [
  ...Object.values(manifest.exports).flatMap((entry) => entry.default ?? []),
  ...Object.values(manifest.bin),
];
/** Worker threads, a module that must lie beside its thread's, and the store that the tests open from other processes. */
const loadedByPath = [
  'dist/src/code-mode/worker.js',
  'dist/src/schema/checking/check-worker.js',
  'dist/src/schema/checking/check-thread.js',
  'dist/plugins/stores/file.js',
];

/**
 * esbuild calls a decorated class `ClientManager2`, and one that refers to itself `_ServerManager`. Stack traces and
 * Nest's messages would show those names.
 */
function withClassNames(code) {
  const prefixed = new Set([...code.matchAll(/\b(\w+) = class _\1 /g)].map(([, name]) => name));
  return code
    .replace(/\b((\w+) = (?:\2_1 = )?class) \2\d+ /g, '$1 $2 ')
    .replace(/\b_([A-Z]\w*)/g, (word, name) => (prefixed.has(name) ? name : word));
}

rmSync('dist', { recursive: true, force: true });
execSync('npx tsc -p tsconfig.build.json', { stdio: 'inherit' });
const { outputFiles } = await build({
  entryPoints: [...published, ...loadedByPath],
  outbase: 'dist',
  outdir: 'dist',
  chunkNames: 'chunks/[name]-[hash]',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  packages: 'external',
  external: Object.keys(manifest.imports),
  write: false,
  allowOverwrite: true,
  logLevel: 'warning',
});
for (const file of readdirSync('dist', { recursive: true })) if (file.endsWith('.js')) rmSync(join('dist', file));
for (const { path, text } of outputFiles) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, withClassNames(text), { mode: text.startsWith('#!') ? 0o755 : 0o644 });
}
