// Prints how many blocks of the built package run while a server sends 800 messages, for each number of open calls.
import { Session } from 'node:inspector/promises';
import { fileURLToPath } from 'node:url';

const { kind, listensToLogs, hasCallbacks, areAbandoned } = JSON.parse(process.argv[2]);
const session = new Session();
session.connect();
await session.post('Profiler.enable');
await session.post('Profiler.startPreciseCoverage', { callCount: true, detailed: true });
const dist = new URL('../../dist/', import.meta.url).href;
const { createClientManager } = await import(`${dist}src/index.js`);

/** The blocks that have run since the last call. */
async function countBlocks() {
  const { result } = await session.post('Profiler.takePreciseCoverage');
  const functions = result.filter(({ url }) => url.startsWith(dist)).flatMap((script) => script.functions);
  return functions.flatMap(({ ranges }) => ranges).reduce((sum, { count }) => sum + count, 0);
}

async function measure(openCalls) {
  const manager = createClientManager({ confirmation: 'allow' });
  await manager.connectServer('busy', { script: fileURLToPath(new URL('busy-server.mjs', import.meta.url)) });
  let delivered = 0;
  const receive = () => delivered++;
  if (listensToLogs) manager.logs$.subscribe(receive);
  const options = hasCallbacks ? { context: {}, onLog: receive, onProgress: receive, onNotification: receive } : {};
  const burst = (count) => manager.executeTool('burst', { kind, count }, options);
  const controller = new AbortController();
  for (let index = 0; index < openCalls; index++) {
    manager.executeTool('hang', {}, { ...options, signal: controller.signal }).catch(() => {});
  }
  let received = 0;
  while (received < openCalls) received = Number((await burst(0)).content[0].text);
  if (areAbandoned) controller.abort();
  await burst(1);
  delivered = 0;
  await countBlocks();
  await burst(800);
  const blocks = await countBlocks();
  await manager.close();
  return { delivered, blocks };
}

console.log(JSON.stringify([await measure(300), await measure(3000)]));
