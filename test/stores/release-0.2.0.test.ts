import { cpSync } from 'node:fs';
import { FileStore } from 'mcp-patchbay';
import { fixture, tempDir } from '../support/index.js';
import { describeRelease020 } from './release-fixtures.js';

describeRelease020('folder', () => {
  const folder = tempDir();
  cpSync(fixture('state-0.2.0'), folder, { recursive: true });
  return new FileStore(folder);
});
