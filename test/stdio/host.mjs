// A host application on the built package. Its argument says what it does once its server runs.
import { fileURLToPath } from 'node:url';
import { createClientManager } from '../../dist/src/index.js';

const handlers = () => ['SIGINT', 'SIGTERM', 'SIGHUP'].map((signal) => process.listenerCount(signal)).join();
const before = handlers();
const manager = createClientManager({ confirmation: 'allow' });
await manager.connectServer('awkward', { script: fileURLToPath(new URL('server.mjs', import.meta.url)) });
const call = async (tool, args) => (await manager.executeTool(tool, args)).content[0].text;
const print = (value) => console.log(JSON.stringify(value));

const [task] = process.argv.slice(2);
if (task === 'endless') {
  const { code } = await call('endless', { opening: 'id first' }).catch((error) => error);
  print({ code, next: await call('echo', { text: 'fine' }), peakMb: process.resourceUsage().maxRSS / 1024 });
  await manager.close();
} else {
  if (task === 'handle') process.on('SIGINT', async () => print(await call('pid')));
  const pids = [await call('pid'), await call('spawn', { detached: task === 'exit' })];
  print({ pids, addedHandlers: handlers() !== before });
  if (task === 'exit') process.exit(0);
  if (task === 'throw') throw new Error('The host fails.');
}
