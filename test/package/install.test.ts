import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, it } from 'vitest';
import { projectRoot, tempDir } from '../support/index.js';
import { INSTALL_SOURCES } from './sources.js';
import { manifest, run, samplesIn, specifierOf, subpaths } from './support.js';

it.each(INSTALL_SOURCES)(
  "installs from %s, runs the README's samples and the command, and imports every subpath",
  async (_, source) => {
    const app = join(tempDir(), 'app');
    mkdirSync(app);
    const install = (...packages) =>
      run(app, 'npm', 'install', '--no-audit', '--no-fund', '--prefer-offline', ...packages);
    writeFileSync(join(app, 'package.json'), '{}');
    await install(await source());

    writeFileSync(join(app, 'quick-start.mjs'), samplesIn('README.md', 'js')[0].code);
    expect(await run(app, 'node', 'quick-start.mjs')).toContain('[FILE] quick-start.mjs');
    writeFileSync(join(app, 'first.mjs'), samplesIn('README.md', 'ts')[0].code);
    const listings = await run(app, 'node', 'first.mjs');
    expect(listings).toContain('[FILE] first.mjs');
    expect(listings).toContain('[DIR] app');
    expect(readFileSync(join(app, 'node_modules/mcp-patchbay/CHANGELOG.md'), 'utf8')).toContain(
      `## ${manifest.version}`,
    );
    expect(await run(app, 'npx', 'patchbay', '--version')).toContain(manifest.version);

    await install(...Object.keys(manifest.peerDependencies).map((peer) => `${peer}@${manifest.devDependencies[peer]}`));
    for (const specifier of subpaths.map(specifierOf)) {
      const names = `Object.keys(await import('${specifier}')).length`;
      expect(
        Number(await run(app, 'node', '--input-type=module', '-e', `process.stdout.write(String(${names}))`)),
      ).toBeGreaterThan(0);
    }
  },
);

it('passes publint', async () => {
  expect(await run(projectRoot, 'npx', 'publint', 'run', '--strict', inject('tarball'))).toContain('All good');
});

it('has types that resolve under every module setting', async () => {
  // The package is ESM, which Node can `require` from 20.19 on.
  const report = await run(projectRoot, 'npx', 'attw', inject('tarball'), '--ignore-rules', 'cjs-resolves-to-esm');
  expect(report).toContain('No problems found');
});
