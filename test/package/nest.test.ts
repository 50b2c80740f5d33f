import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, test, vi } from 'vitest';
import { fixture, projectRoot, startHttpServer, tempDir } from '../support/index.js';
import { run, samplesIn } from './support.js';

const NEST_PACKAGES = ['common', 'core', 'platform-express', 'terminus', 'testing'];
const REPORT = { status: 'ok', content: ['local', 'remote'].map((text) => ({ type: 'text', text })) };

/** Installs the packed package in a new application, and gives a way to run commands there. */
async function createApp({ nest, type, compilerOptions, packages }) {
  const cwd = tempDir();
  const { url } = await startHttpServer(fixture('fast-server.mjs'), ['--http', 'json']);
  const write = (name, text) => writeFileSync(join(cwd, name), text);
  vi.stubEnv('REMOTE_URL', url);
  const runTool = (...args) => run(cwd, 'npm', 'exec', '--no', '--', ...args);

  cpSync(join(projectRoot, 'test/package/nest'), join(cwd, 'src'), { recursive: true });
  cpSync(fixture('fast-server.mjs'), join(cwd, 'fast-server.mjs'));
  write('package.json', JSON.stringify({ private: true, type }));
  const common = {
    target: 'ES2023',
    strict: true,
    skipLibCheck: true,
    types: ['node'],
    rootDir: 'src',
    outDir: 'dist',
  };
  const decorators = { experimentalDecorators: true, emitDecoratorMetadata: true };
  write(
    'tsconfig.json',
    JSON.stringify({ compilerOptions: { ...common, ...decorators, ...compilerOptions }, exclude: ['**/*.spec.ts'] }),
  );
  const nestPackages = NEST_PACKAGES.map((name) => `@nestjs/${name}@${nest}`);
  await run(
    cwd,
    'npm',
    'install',
    '--no-audit',
    '--no-fund',
    '--ignore-scripts',
    '--prefer-offline',
    inject('tarball'),
    '@types/node@20',
    ...nestPackages,
    ...packages,
  );

  const start = async () => {
    await runTool('tsc');
    return JSON.parse(await run(cwd, process.execPath, 'dist/main.js'));
  };
  return { write, runTool, start };
}

test('runs in a CommonJS Nest 11 application, and under Jest as the docs set it up', async () => {
  const packages = ['typescript@5', 'jest@30', '@jest/globals@30', 'ts-jest@29', '@babel/preset-env@7'];
  const app = await createApp({ nest: 11, type: 'commonjs', compilerOptions: { module: 'commonjs' }, packages });
  expect(await app.start()).toEqual({ report: REPORT, isCommonJs: true });

  app.write('jest.config.js', samplesIn('docs/nestjs.md', 'js')[0].code);
  const results = JSON.parse(await app.runTool('jest', '--json', '--cacheDirectory=cache'));
  expect(results).toMatchObject({ numPassedTests: 1, numFailedTests: 0 });
});

test('runs in an ESM Nest 12 application', async () => {
  const app = await createApp({
    nest: 12,
    type: 'module',
    compilerOptions: { module: 'nodenext' },
    packages: ['typescript@7'],
  });
  expect(await app.start()).toEqual({ report: REPORT, isCommonJs: false });
});
