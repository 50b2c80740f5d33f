// Makes two calls at once under the default confirmation, and prints what became of them.
import { fileURLToPath } from 'node:url';
import { createClientManager } from 'mcp-patchbay';

const manager = createClientManager();
await manager.connectServer('fast', { script: fileURLToPath(new URL('../fixtures/fast-server.mjs', import.meta.url)) });
const calls = ['first', 'second'].map((text) =>
  manager.executeTool('echo', { text }).then(
    () => `${text} ran`,
    (error) => `${text} ${error.code}`,
  ),
);
console.log((await Promise.all(calls)).join(', '));
await manager.close();
