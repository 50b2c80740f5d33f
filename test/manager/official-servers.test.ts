import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, it, onTestFinished } from 'vitest';
import { fixture, nodeServer, officialServer, recordingLogger, tempDir, textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { reservePort } from '../support/ports.js';

async function everythingOver(mode, path) {
  const port = await reservePort();
  const child = spawn(
    process.execPath,
    ['--import', pathToFileURL(fixture('loopback-only.mjs')).href, officialServer('everything'), mode],
    {
      env: { PORT: `${port}` },
      stdio: ['ignore', 'ignore', 'pipe'],
    },
  );
  onTestFinished(() => void child.kill('SIGKILL'));
  let log = '';
  child.stderr.on('data', (chunk) => (log += chunk));
  await expect.poll(() => log, { timeout: 40_000 }).toContain(`${port}`);
  return `http://127.0.0.1:${port}${path}`;
}

it('runs two filesystem servers and the memory server side by side', async () => {
  const [home, work] = [tempDir(), tempDir()];
  const manager = testManager();
  await manager.initializeFromConfig(
    {
      home: nodeServer(officialServer('filesystem'), [home]),
      work: { script: officialServer('filesystem'), args: [work] },
      memory: nodeServer(officialServer('memory'), [], { env: { MEMORY_FILE_PATH: join(home, 'graph.jsonl') } }),
    },
    'strict',
  );
  const path = join(work, 'note.txt');
  expect((await manager.executeTool('write_file', { path, content: 'x' })).isError).toBe(true);
  await manager.executeTool('work__write_file', { path, content: 'héllo' });
  expect(readFileSync(path, 'utf8')).toBe('héllo');

  await manager.executeTool('create_entities', {
    entities: [{ name: 'patchbay', entityType: 'project', observations: [] }],
  });
  expect((await manager.executeTool('read_graph')).structuredContent.entities).toMatchObject([{ name: 'patchbay' }]);
});

it.each([
  ['stdio', async () => nodeServer(officialServer('everything'))],
  ['HTTP', async () => ({ baseUrl: await everythingOver('streamableHttp', '/mcp') })],
  ['SSE', async () => ({ type: 'sse', url: await everythingOver('sse', '/sse') })],
  ['SSE, given only a URL', async () => ({ url: await everythingOver('sse', '/sse') })],
])('uses the tools, prompts and resources of the everything server over %s', async (_, configure) => {
  const { logger, warnings } = recordingLogger();
  const manager = testManager({ logger, onElicitation: () => ({ action: 'decline' }) });
  await manager.connectServer('everything', await configure());

  expect(textOf(await manager.executeTool('get-sum', { a: 2, b: 3 }))).toContain('5');
  const progress = [];
  const onProgress = (report) => progress.push(report.progress);
  await manager.executeTool('trigger-long-running-operation', { duration: 0.1, steps: 2 }, { onProgress });
  expect(progress).toEqual([1, 2]);
  expect(textOf(await manager.executeTool('trigger-elicitation-request'))).toMatch(/declined/i);

  expect(JSON.stringify(await manager.getPrompt('args-prompt', { city: 'Oslo' }))).toContain('Oslo');
  await expect(manager.getPrompt('args-prompt')).rejects.toMatchObject({ code: 'INVALID_ARGUMENTS' });
  const request = {
    ref: { type: 'ref/prompt', name: 'completable-prompt' },
    argument: { name: 'department', value: 'Eng' },
  };
  expect((await manager.complete(request)).completion.values).toEqual(['Engineering']);

  const [uri] = await manager.listAllResources();
  expect((await manager.readResource(uri)).contents).toMatchObject([{ uri }]);
  expect((await manager.readResource('demo://resource/dynamic/text/3')).contents[0].text).toContain('3');
  expect(manager.getClient('everything').instructions).toContain('Everything');
  expect(warnings()).toEqual([]);
});
