import { readdirSync } from 'node:fs';
import { rename } from 'node:fs/promises';
import { join } from 'node:path';
import { FileStore } from 'mcp-patchbay';
import { expect, test, vi } from 'vitest';
import { tempDir } from '../support/index.js';

// Only Windows refuses to replace a file that another process has open.
vi.mock('node:fs/promises', { spy: true });
const busy = Object.assign(new Error('EPERM: operation not permitted, rename'), { code: 'EPERM' });

test('waits out a rename that is refused for a moment, and keeps the old value if it stays refused', async () => {
  const folder = tempDir();
  const store = new FileStore(folder);
  vi.mocked(rename).mockRejectedValueOnce(busy).mockRejectedValueOnce(busy);
  await store.set('key', 'first');

  vi.mocked(rename).mockRejectedValue(busy);
  await expect(store.set('key', 'second')).rejects.toThrow(/EPERM/);
  expect([await store.get('key'), readdirSync(join(folder, 'drafts'))]).toEqual(['first', []]);
});
