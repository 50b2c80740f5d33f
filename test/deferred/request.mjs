// One request of a chat, in a process of its own: node request.mjs <flow> <state folder> <server URL> <ask | answer>
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createClientManager } from 'mcp-patchbay';
import { FLOWS } from './flows.mjs';

const [flow, stateDir, url, step] = process.argv.slice(2);
const file = join(stateDir, 'conversation');
const manager = createClientManager({ stateDir, tenant: 'acme', confirmation: 'defer' });
await manager.connectServer('shop', { type: 'websocket', url });
const { saved, ...reply } = await (step === 'ask'
  ? FLOWS[flow].ask(manager, [['refund', { amount: 5 }]])
  : FLOWS[flow].answer(manager, readFileSync(file, 'utf8'), [true]));
if (step === 'ask') writeFileSync(file, saved);
console.log(JSON.stringify(reply));
await manager.close();
