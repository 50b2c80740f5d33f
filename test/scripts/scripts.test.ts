import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { fixture, projectRoot, startHttpServer, tempDir, textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { symlink, unixOnly } from '../support/platform.js';

const JAVASCRIPT = `import(${JSON.stringify(pathToFileURL(fixture('fast-server.mjs')))});\n`;
const TYPESCRIPT = `const typed: number = 1;\n${JAVASCRIPT}`;
const RUN_SERVER = `exec "${process.execPath}" "${fixture('fast-server.mjs')}"`;
const PYTHON = `import os\nos.execvp("sh", ["sh", "-c", '${RUN_SERVER}'])\n`;

/** Writes the files into a new folder, and returns the path of the first. */
function project(files: Record<string, string>, mode = 0o644) {
  const root = join(tempDir(), 'my project');
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), text, { mode });
  }
  return join(root, Object.keys(files)[0]);
}

async function serverNameOf(script) {
  const manager = testManager();
  await manager.initializeThis(script, { failThenRaise: true });
  expect(textOf(await manager.executeTool('echo', { text: 'ran' }))).toBe('ran');
  return [...manager.getClients().keys()].join();
}

function withoutTypeStripping() {
  const original = Object.getOwnPropertyDescriptor(process.features, 'typescript');
  if (!original) return;
  Object.defineProperty(process.features, 'typescript', { value: false, configurable: true });
  onTestFinished(() => void Object.defineProperty(process.features, 'typescript', original));
}

test.each([
  ['weather.js', JAVASCRIPT],
  ['weather.mjs', JAVASCRIPT],
  ['weather.cjs', JAVASCRIPT],
  ['weather.py', PYTHON],
  ['weather.mcp', `#!/usr/bin/env node\n${JAVASCRIPT}`],
  ['weather.crlf', `#!/usr/bin/env node\r\n${JAVASCRIPT}`],
  ['weather.bom', `\ufeff#!/bin/sh\n${RUN_SERVER}`],
  ['weather.flags', `#!/usr/bin/env -S node --title "two words"\nif (process.title === 'two words') ${JAVASCRIPT}`],
  ['weather', `#! /bin/sh -e\n${RUN_SERVER}`],
])('%s runs, with no executable bit', async (name, text) => {
  if (text.includes(RUN_SERVER)) unixOnly('sh');
  expect(await serverNameOf(project({ [name]: text }))).toBe('weather');
});

test.each(['weather.ts', 'weather.mts'])('%s runs on this Node, or on the tsx that it resolves', async (name) => {
  const script = project({ [name]: TYPESCRIPT });
  symlink(join(projectRoot, 'node_modules'), join(dirname(script), 'node_modules'));
  expect(await serverNameOf(script)).toBe('weather');
});

test('a Python script runs on the nearest .venv', async () => {
  unixOnly('the stand-in for Python is a shell script');
  const files = {
    'app/tools/weather.py': 'not Python',
    'app/.venv/bin/python': `#!/bin/sh\n${RUN_SERVER}`,
    '.venv/bin/python': '#!/bin/sh\nexit 1',
  };
  expect(await serverNameOf(project(files, 0o755))).toBe('weather');
});

test('a URL is named after its host', async () => {
  const { url } = await startHttpServer(fixture('fast-server.mjs'), ['--http', 'json']);
  expect(await serverNameOf(url)).toBe('127.0.0.1');
});

test.each([
  ['forecast', { 'dist/index.js': JAVASCRIPT, 'package.json': '\ufeff{"name":"@acme/forecast"}' }],
  ['tides', { 'servers/tides/main.js': JAVASCRIPT, 'package.json': '{"name":"monorepo"}' }],
  ['tides', { 'tides/src/server.js': JAVASCRIPT }],
])('a generic file name gives way to its package or folder: %s', async (name, files) => {
  expect(await serverNameOf(project(files))).toBe(name);
});

test('all spellings of a path are one server', async () => {
  const script = project({ 'weather.js': JAVASCRIPT });
  const link = join(tempDir(), 'link.js');
  symlink(script, link);
  const manager = testManager();
  const spellings = [link, script, relative(process.cwd(), script), pathToFileURL(script).href];
  await manager.initializeScriptsAll(spellings, { failThenRaise: true });
  expect([...manager.getClients().keys()]).toEqual(['weather']);
});

test.each([
  [/missing\.js" was not found/, () => 'missing.js'],
  [/is a folder/, tempDir],
  [/has no shebang/, () => project({ 'weather.mcp': JAVASCRIPT })],
  [/no tsx is installed/, () => project({ 'weather.ts': TYPESCRIPT })],
  [/must be a URL/, () => 'https://'],
])('a bad script is refused with its cause: %s', async (cause, script) => {
  withoutTypeStripping();
  const connecting = testManager().connectServer('bad', { script: script() });
  await expect(connecting).rejects.toMatchObject({ code: 'INVALID_CONFIG', message: expect.stringMatching(cause) });
});
