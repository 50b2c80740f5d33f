// Uses a store from a process of its own: node worker.mjs <folder, Redis URL or JSON options> <job>
import { setTimeout as sleep } from 'node:timers/promises';

const [place, job] = process.argv.slice(2);
const store = /^redis:|^\{/.test(place)
  ? new (await import('mcp-patchbay/redis')).RedisStore(place.startsWith('{') ? JSON.parse(place) : place)
  : new (await import('mcp-patchbay')).FileStore(place);

const jobs = {
  nothing() {},
  async ask() {
    const { WebQuestions } = await import('mcp-patchbay');
    const source = { server: 'shop', tenant: 'acme', signal: new AbortController().signal };
    const request = { message: 'Sure?', requestedSchema: { type: 'object', properties: {} } };
    const questions = new WebQuestions({ store });
    console.log((await questions.handler(request, source)).action);
    await questions.flush();
  },
  async count() {
    for (let round = 0; round < 10; round++) {
      await store.withLock('counter', async () => {
        const count = Number((await store.get('counter')) ?? 0);
        await sleep(2);
        await store.set('counter', String(count + 1));
      });
    }
  },
  async race() {
    await store.set(`ready/${process.pid}`, '');
    while ((await store.listKeys('ready/')).length < 5) await sleep(2);
    const won = [];
    for (let n = 0; n < 100; n++) if (await store.setIfAbsent(`race/${n}`, String(process.pid))) won.push(n);
    console.log(JSON.stringify(won));
  },
  hold: () =>
    store.withLock('held', async () => {
      console.log('holding');
      await sleep(60_000);
    }),
  async overwrite() {
    for (let round = 0; ; round++) {
      await store.set('big', String(round % 10).repeat(4_000_000));
      if (round === 0) console.log('written');
    }
  },
  async watch() {
    store.watch('key', () => {});
    await store.withLock('key', () => store.set('key', 'value'));
    console.log(['SIGINT', 'SIGTERM', 'SIGHUP'].flatMap((signal) => process.listeners(signal)).length);
  },
};

await jobs[job]();
await store.close?.();
