// One measurement of one client, in a process of its own. It prints its figures as JSON.
//
//   node --expose-gc worker.mjs <client> <work> [options as JSON]
//
// To profile one: node --expose-gc --cpu-prof test/bench/worker.mjs ours calls '{"transport":"stdio"}'

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { CLIENTS, importOurs } from './clients.mjs';
import { median } from './report.mjs';

const SERVER = fileURLToPath(new URL('../fixtures/fast-server.mjs', import.meta.url));
const TOOLS_PER_SERVER = 50;
/** HTTP makes fewer calls a second, so its code takes longer to be optimised. */
const WARM_UP_MS = { stdio: 700, json: 2500, sse: 2500 };
const MEASURE_MS = 600;
const MB = 1024 * 1024;

const stdioServer = (tools = TOOLS_PER_SERVER, more = {}) => ({
  command: process.execPath,
  args: [SERVER, '--tools', String(tools - 2)],
  ...more,
});
const fleet = (count, more) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`s${index}`, stdioServer(undefined, more)]));

async function timed(work) {
  const start = performance.now();
  const value = await work();
  return { value, ms: performance.now() - start };
}

async function httpServer(replies) {
  const child = spawn(process.execPath, [SERVER, '--http', replies], { stdio: ['ignore', 'pipe', 'ignore'] });
  process.on('exit', () => child.kill());
  const [url] = await once(createInterface({ input: child.stdout }), 'line');
  return { url };
}

async function callsPerSecond({ call }, inFlight, ms) {
  let calls = 0;
  const start = performance.now();
  const loop = async () => {
    while (performance.now() - start < ms) {
      const text = `call ${calls++}`;
      if ((await call('echo', { text })) !== text) throw new Error(`Wrong answer to "${text}".`);
    }
  };
  await Promise.all(Array.from({ length: inFlight }, loop));
  return (calls / (performance.now() - start)) * 1000;
}

/** Loads whatever the client imports on first use, so that a start is timed without it. */
async function warmedUp(load, options) {
  const open = await load();
  await (await open({ warm: stdioServer() }, options)).close();
  return open;
}

async function timedStart(open, servers, options) {
  const { value: session, ms } = await timed(() => open(servers, options));
  assert.equal(session.toolCount, Object.keys(servers).length * TOOLS_PER_SERVER);
  return { session, ms };
}

async function heldMegabytes() {
  // Closed handles and old bytecode take several turns and collections to go.
  for (let pass = 0; pass < 10; pass++) {
    await sleep(10);
    globalThis.gc();
  }
  const { heapUsed, external } = process.memoryUsage();
  return (heapUsed + external) / MB;
}

/** Gives one server a new tool, and counts the other servers' entries that were made or indexed again. */
async function rebuiltByOneChange(manager, servers, indexed) {
  await manager.searchTools('filler');
  const before = { ...(await manager.getAllTools()) };
  indexed.length = 0;
  await manager.applyConfig({ ...servers, s1: stdioServer(TOOLS_PER_SERVER + 1) });
  await manager.searchTools('filler');
  const after = Object.values(await manager.getAllTools());
  assert.equal(after.length, Object.keys(before).length + 1);
  assert.ok(indexed.some(({ server }) => server === 's1'));
  const rebuilt = [...after.filter((tool) => tool !== before[tool.name]), ...indexed];
  return rebuilt.filter(({ server }) => server !== 's1').length;
}

const WORKS = {
  async calls(load, { transport }) {
    const open = await load();
    const session = await open({ fast: transport === 'stdio' ? stdioServer(2) : await httpServer(transport) });
    await callsPerSecond(session, 64, WARM_UP_MS[transport]);
    const many = await callsPerSecond(session, 64, MEASURE_MS);
    await callsPerSecond(session, 1, MEASURE_MS / 2);
    const one = await callsPerSecond(session, 1, MEASURE_MS);
    await session.close();
    return { one, many };
  },

  async result(load, { megabytes, samples }) {
    const session = await (await load())({ fast: stdioServer(2) });
    const bytes = megabytes * MB;
    const times = [];
    for (let sample = 0; sample <= samples; sample++) {
      const { value: text, ms } = await timed(() => session.call('blob', { bytes }));
      assert.ok(text.length === bytes && !/[^x]/.test(text), 'The result is damaged.');
      times.push(ms);
    }
    await session.close();
    return { ms: median(times.slice(1)) };
  },

  async start(load, { count }) {
    const { session, ms } = await timedStart(await warmedUp(load), fleet(count));
    await session.close();
    return { ms };
  },

  /** A first run with `isPriming` fills `folder`. Later ones must start no server. */
  async cachedStart(load, { count, folder, isPriming }) {
    const options = { lazy: true, stateDir: join(folder, 'state') };
    const spawnFile = join(folder, 'spawns');
    writeFileSync(spawnFile, '');
    const servers = fleet(count, { env: { SPAWN_FILE: spawnFile } });
    const { session, ms } = await timedStart(await warmedUp(load, options), servers, options);
    await session.close();
    assert.equal(readFileSync(spawnFile, 'utf8').split('\n').length - 1, isPriming ? count : 0);
    return { ms };
  },

  async scale(load, { count }) {
    const { KeywordSearch } = await importOurs();
    const indexed = [];
    const search = {
      createIndex(context) {
        const index = new KeywordSearch().createIndex(context);
        return {
          search: (...query) => index.search(...query),
          update(change) {
            indexed.push(...change.added, ...change.removed, ...change.updated);
            index.update(change);
          },
        };
      },
    };
    const open = await warmedUp(load);
    const servers = fleet(count, { connectTimeout: 180_000 });
    const before = await heldMegabytes();
    const { session, ms } = await timedStart(open, servers, { search });
    const megabytes = (await heldMegabytes()) - before;
    const rebuilt = await rebuiltByOneChange(session.manager, servers, indexed);
    await session.close();
    return { ms, megabytes, rebuilt };
  },

  async import(load) {
    return { ms: (await timed(load)).ms };
  },
};

const [client, work, options = '{}'] = process.argv.slice(2);
const figures = await WORKS[work](CLIENTS[client].load, JSON.parse(options));
process.stdout.write(`${JSON.stringify(figures)}\n`, () => process.exit());
