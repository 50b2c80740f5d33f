import { expect, it } from 'vitest';
import { printToolsModule } from '../../src/schema/printing/tools-module.js';
import { nodeServer, officialServer } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { compile } from './support.js';

const RIGHT = [
  "await tools.call('get-sum', { a: 1, b: 2 }, { timeout: 5 });",
  "interface Sum { a: number; b: number } declare const sum: Sum; await tools.call('get-sum', sum);",
  "await tools.call('get-env'); await tools.call('get-env', {}, { timeout: 5 });",
  "const w = await tools.call('get-structured-content', { location: 'Chicago' });",
  'if (!w.isError) w.structuredContent.temperature.toFixed(); w.structuredContent?.humidity.toFixed(); w.content.at(0)?.type;',
  "await tools.call(Math.random() ? 'echo' : 'get-sum', { message: '', a: 1, b: 2 });",
];
const WRONG = [
  "await tools.call('get-summ', { a: 1, b: 2 });",
  "await tools.call('get-sum', { a: 1, b: '2' });",
  "await tools.call('get-sum', { a: 1 });",
  "await tools.call('get-sum', { a: 1, b: 2, c: 3 });",
  "await tools.call('get-sum');",
  "await tools.call('get-env', { a: 1 });",
  "await tools.call('get-structured-content', { location: 'Paris' });",
  "await tools.call(Math.random() ? 'echo' : 'get-sum', { message: '' });",
  'if (!w.isError) w.structuredContent.temperature.trim();',
  'if (!w.isError) w.structuredContent.wind;',
  'w.structuredContent.temperature;',
];

it("checks calls to a real server's tools at compile time", async () => {
  const manager = testManager();
  await manager.connectServer('everything', nodeServer(officialServer('everything')));
  const head = [
    "import { createClientManager } from 'mcp-patchbay';",
    "import type { Tools } from './tools.js';",
    'const tools = createClientManager().typed<Tools>();',
    ...RIGHT,
  ];
  const { output, linesOf } = compile({
    'tools.ts': printToolsModule(Object.values(await manager.getAllTools())),
    'use.ts': [...head, ...WRONG].join('\n'),
  });
  expect(output).not.toMatch(/^(?!use\.ts)\S/m);
  expect(linesOf('use.ts')).toEqual(WRONG.map((_, index) => head.length + index + 1));
  const result = await manager.typed().call('get-structured-content', { location: 'Chicago' });
  expect(result.structuredContent).toHaveProperty('temperature');
});
