import { cpSync } from 'node:fs';
import { expect, it } from 'vitest';
import { fixture, recordingLogger, tempDir } from '../support/index.js';
import { testManager } from '../support/manager.js';

// The fixture is a `stateDir` with records of version 1. Never write it again: every release must open it.
it('opens a stored catalogue and approval of version 1', async () => {
  const stateDir = tempDir();
  cpSync(fixture('state-v1'), stateDir, { recursive: true });
  const { logger, warnings } = recordingLogger();
  const recalled = [];
  const manager = testManager({
    stateDir,
    logger,
    tenant: 'acme',
    transports: [{ type: 'archive', create: () => Promise.reject(new Error('The server must not be needed.')) }],
    confirmation: { requestConfirmation: async ({ approval }) => recalled.push(await approval.recall()) < 0 },
  });
  await manager.connectServer('books', { type: 'archive', env: { DATABASE: 'ledger-2026' }, lazy: true });

  expect(await manager.getAllTools()).toMatchObject({ 'query_ledger-2026': { description: 'Queries the ledger.' } });
  expect([await manager.listAllPrompts(), await manager.listAllResources()]).toEqual([['audit'], ['db://ledger-2026']]);
  await expect(manager.executeTool('query_ledger-2026')).rejects.toMatchObject({ code: 'DENIED' });
  expect([recalled, warnings()]).toEqual([[{ approved: true, changes: [] }], []]);
});
