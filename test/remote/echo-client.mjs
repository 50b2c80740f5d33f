// A program that uses the built package: `echo-client.mjs <server config as JSON> [stateDir]`.
// It prints "ready", echoes each line of its input through the server, and at the end must exit by itself.
import { createInterface } from 'node:readline';
import { createClientManager } from '../../dist/src/index.js';

const [config, stateDir] = process.argv.slice(2);
const manager = createClientManager({ confirmation: 'allow', stateDir });
try {
  await manager.connectServer('remote', JSON.parse(config));
  console.log('ready');
  for await (const text of createInterface({ input: process.stdin })) {
    console.log((await manager.executeTool('echo', { text })).content[0].text);
  }
} catch (error) {
  console.log(`${error.code}: ${error.message}`);
  process.stdin.destroy();
} finally {
  await manager.close();
}
