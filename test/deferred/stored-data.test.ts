import { readFileSync } from 'node:fs';
import { MemoryStore } from 'mcp-patchbay';
import { expect, onTestFinished, test, vi } from 'vitest';
import { fixture, textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { fixedServer } from './fixed-server.mjs';
import { FLOWS } from './flows.mjs';
import { errorOf, statesOf } from './support.js';

test('the deferred calls of format version 1 are listed, run and answered in their chat', async () => {
  const { writtenAt, history, records } = JSON.parse(readFileSync(fixture('deferred-v1.json'), 'utf8'));
  vi.setSystemTime(writtenAt + 60_000);
  onTestFinished(() => vi.useRealTimers());
  const [store, amounts] = [new MemoryStore(), []];
  for (const [key, value] of Object.entries(records)) await store.set(key, String(value));
  const manager = testManager({ store, tenant: 'acme', confirmation: 'defer' });
  await manager.connectServer('shop', fixedServer(amounts));

  expect(await statesOf(manager)).toEqual(['completed', 'denied', 'approved', 'pending']);
  const [done, denied, approved] = (await manager.deferredCalls.list()).map(({ id }) => id);
  expect(textOf(await manager.deferredCalls.run(done))).toBe('Refunded 1.');
  expect((await errorOf(manager.deferredCalls.run(denied))).message).toContain('Too late.');
  await manager.deferredCalls.run(approved);
  expect((await FLOWS['AI SDK, generateText'].answer(manager, history, [true])).text).toBe('Refunded 4.');
  expect(amounts).toEqual(['1234567890123456789', '4']);
});
