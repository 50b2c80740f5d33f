import { MemoryStore } from 'mcp-patchbay';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { errorOf } from '../deferred/support.js';
import { textOf } from '../support/index.js';
import { startTool } from './support.js';

test("a method's call is run by another application, with parsed arguments, and a shutdown waits for it", async () => {
  const options = { store: new MemoryStore(), confirmation: 'defer' };
  const tool = { inputSchema: z.object({ day: z.string().transform((day) => new Date(day)) }) };
  const first = await startTool(() => 'not here', tool, options);
  const { id } = (await errorOf(first.manager.executeTool('run', { day: '2030-01-02' }))).deferredCall;
  await first.app.close();

  let finish;
  const method = ({ day }, { context }) =>
    new Promise((resolve) => (finish = () => resolve(`${day.getUTCFullYear()} ${context}`)));
  const { app, manager } = await startTool(method, tool, options);
  await manager.deferredCalls.approve(id);
  const running = manager.deferredCalls.run(id, { context: 'lead' });
  await expect.poll(() => finish).toBeDefined();
  const closing = app.close();
  setTimeout(() => finish(), 100);
  await closing;
  expect(textOf(await running)).toBe('2030 lead');
  expect(textOf(await (await startTool(method, tool, options)).manager.deferredCalls.run(id))).toBe('2030 lead');
});
