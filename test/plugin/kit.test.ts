import { execFile } from 'node:child_process';
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { projectRoot, tempDir } from '../support/index.js';

const run = promisify(execFile);

test('the linter lets a built-in plugin import the kit, and nothing else of the package', async () => {
  const PRIVATE = '../../src/support/json/json.js';
  const refused = {
    named: `import { isRecord } from '${PRIVATE}';\nexport const used = isRecord;`,
    type: `import type { Limits } from '../../src/contracts/limits.js';\nexport type Used = Limits;`,
    effect: `import '${PRIVATE}';`,
    dynamic: `export const loaded = import('${PRIVATE}');`,
    're-export': `export { isRecord } from '${PRIVATE}';`,
    star: `export * from '${PRIVATE}';`,
    root: `export { TOKENS } from '../../src/index.js';`,
    package: `export { TOKENS } from 'mcp-patchbay';`,
    subpath: `export { Gateway } from 'mcp-patchbay/gateway';`,
  };
  const allowed = `export { isRecord } from '../../src/plugin/index.js';`;
  const root = tempDir();
  mkdirSync(join(root, 'plugins/sample'), { recursive: true });
  copyFileSync(join(projectRoot, '.oxlintrc.json'), join(root, '.oxlintrc.json'));
  for (const [name, text] of Object.entries({ ...refused, allowed })) {
    writeFileSync(join(root, `plugins/sample/${name}.ts`), text);
  }
  const linter = join(projectRoot, 'node_modules/oxlint/bin/oxlint');
  const { stdout } = await run(process.execPath, [linter, '--format', 'json'], { cwd: root }).catch((error) => error);
  const reported = JSON.parse(stdout)
    .diagnostics.filter(({ code }) => code.includes('no-restricted-imports'))
    .map(({ filename }) => /([\w-]+)\.ts$/.exec(filename)[1]);
  expect(new Set(reported)).toEqual(new Set(Object.keys(refused)));
});

test('the kit loads no dependency but the edit distance', async () => {
  const { metafile } = await build({
    entryPoints: [join(projectRoot, 'dist/src/plugin/index.js')],
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
    metafile: true,
    write: false,
  });
  const packages = Object.values(metafile.inputs)
    .flatMap(({ imports }) => imports)
    .filter(({ external, path }) => external && !path.startsWith('node:'));
  expect(new Set(packages.map(({ path }) => path))).toEqual(new Set(['fastest-levenshtein']));
});

test('the docs name every export of the kit', () => {
  const read = (path) => readFileSync(join(projectRoot, path), 'utf8');
  const names = [...read('src/plugin/index.ts').matchAll(/^export (?:type )?\{([^}]*)\}/gm)].flatMap(([, list]) =>
    list.match(/\w+(?=\s*(,|$))/g),
  );
  const section = read('docs/plugins.md').split('## The kit')[1];
  expect(names).toContain('parseMessage');
  expect(names.filter((name) => !new RegExp(`\`${name}\\b`).test(section))).toEqual([]);
});

test.each([
  ['', 'patchbay warn: [wiki] [redacted] \\u{1b}\n'],
  ['1', 'patchbay debug: [wiki] detail\npatchbay warn: [wiki] [redacted] \\u{1b}\n'],
])('with MCP_DEBUG=%s, a plugin outside a manager logs safely to stderr', async (MCP_DEBUG, stderr) => {
  const script = `
    import { pluginLogger, SecretSet } from 'mcp-patchbay/plugin';
    const logger = pluginLogger({ server: 'wiki', secrets: new SecretSet({ apiKey: 'hunter-two' }) });
    logger.debug('detail');
    logger.warn('hunter-two \\x1b');`;
  const options = { cwd: projectRoot, env: { ...process.env, MCP_DEBUG } };
  expect(await run(process.execPath, ['--input-type=module', '-e', script], options)).toEqual({ stdout: '', stderr });
});
