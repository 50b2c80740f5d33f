import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { expect, it } from 'vitest';
import { fixture, linesOf, projectRoot, tempDir } from '../support/index.js';

const entry = join(projectRoot, 'dist/src/index.js');
const node = (...args) => promisify(execFile)(process.execPath, args);

it('reads each format from inside a default esbuild bundle', async () => {
  const outfile = join(tempDir(), 'bundle.js');
  const contents = `import { loadConfig } from ${JSON.stringify(entry)};
    Promise.all(process.argv.slice(2).map((path) => loadConfig(path, { env: { NOTES_TOKEN: 's3cret' } })))
      .then((all) => console.log(all.map(({ servers }) => servers.notes.command).join()));`;
  await build({
    stdin: { contents, resolveDir: projectRoot },
    bundle: true,
    platform: 'node',
    outfile,
    logLevel: 'silent',
  });
  const samples = ['cursor.json', 'codex.toml', 'continue.yaml'].map((name) => fixture(`configs/${name}`));
  expect((await node(outfile, ...samples)).stdout).toBe('node,node,node\n');
});

it('loads a parser only when a file needs it', async () => {
  const folder = tempDir();
  const [hooks, program, log] = ['hooks.mjs', 'program.mjs', 'log'].map((name) => join(folder, name));
  writeFileSync(
    hooks,
    `import { appendFileSync } from 'node:fs';
    export const load = (url, context, next) => (appendFileSync(${JSON.stringify(log)}, url + '\\n'), next(url, context));`,
  );
  writeFileSync(
    program,
    `import { register } from 'node:module';
    register('./hooks.mjs', import.meta.url);
    const { loadConfig } = await import(${JSON.stringify(pathToFileURL(entry).href)});
    await loadConfig(${JSON.stringify(fixture('configs/codex.toml'))});`,
  );
  await node(program);
  const parsers = linesOf(log).flatMap((url) => /node_modules\/(yaml|smol-toml|jsonc-parser)\//.exec(url)?.[1] ?? []);
  expect(new Set(parsers)).toEqual(new Set(['smol-toml']));
});
