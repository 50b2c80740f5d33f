import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ServerManager } from 'mcp-patchbay';
import { nodeServer, officialServer, tempDir } from '../support/index.js';
import { testManager } from '../support/manager.js';

export const LONG_TEXT = 'A line of the notes.\n'.repeat(5000);

/** Two official servers, a long file, and the calls with which a model finds, reads and leaves them. */
export async function scenario() {
  const folder = tempDir();
  const path = join(folder, 'notes.txt');
  writeFileSync(path, LONG_TEXT);
  const confirmed = [];
  const manager = testManager({
    confirmation: { requestConfirmation: async ({ toolName }) => confirmed.push(toolName) > 0 },
  });
  await manager.initializeFromConfig({
    files: nodeServer(officialServer('filesystem'), [folder], { lazy: true }),
    everything: nodeServer(officialServer('everything'), [], { lazy: true }),
  });
  const calls = [
    ['search_mcp_tools', { query: 'contents of a text file' }],
    ['connect_to_mcp_server', { server_name: 'files' }],
    ['read_text_file', { path }],
    ['connect_to_mcp_server', { server_name: 'everything' }],
    ['get-tiny-image', {}],
    ['get-sum', { a: 'one' }],
    ['read_text_file', { path }],
    ['clock', {}],
  ];
  return { servers: new ServerManager(manager), calls, confirmed };
}
