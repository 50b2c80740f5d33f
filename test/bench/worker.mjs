// One measurement of one client, in a process of its own. It prints its figures as JSON.
//
//   node --expose-gc worker.mjs <client> <work> [options as JSON]
//
// To profile one: node --expose-gc --cpu-prof test/bench/worker.mjs ours calls '{"transport":"stdio","tool":"ticket"}'

import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { CLIENTS, importOurs } from './clients.mjs';
import { median } from './report.mjs';

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const SERVER = pathOf('../fixtures/fast-server.mjs');
const EVERYTHING = pathOf('../../node_modules/@modelcontextprotocol/server-everything/dist/index.js');
const PATCHBAY = pathOf('../../dist/src/cli/main.js');
const TOOLS_PER_SERVER = 50;
/** Every client's rate rises for about two seconds, while its code is optimised. */
const WARM_UP_MS = 2500;
const MEASURE_MS = 600;
const MB = 1024 * 1024;
const PROJECTS = Array.from({ length: 100 }, (_, n) => `123e4567-e89b-42d3-a456-${String(n).padStart(12, '0')}`);

/** For each tool, the arguments of call number `n` and the text that must come back. */
const CALLS = {
  echo: (n) => ({ args: { text: `call ${n}` }, expected: `call ${n}` }),
  ticket(n) {
    const project = PROJECTS[n % PROJECTS.length];
    const reporter = { email: 'first.last@example.com' };
    return {
      args: { project, title: `Ticket ${n}`, priority: 'high', labels: ['bug', 'needs-triage'], reporter },
      expected: `{"project":"${project}","number":7}`,
    };
  },
};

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

async function httpServer(replies, flags) {
  const child = spawn(process.execPath, [SERVER, '--http', replies, ...flags], { stdio: ['ignore', 'pipe', 'ignore'] });
  process.on('exit', () => child.kill());
  const [url] = await once(createInterface({ input: child.stdout }), 'line');
  return { url };
}

async function callsPerSecond({ call }, tool, inFlight, ms) {
  let calls = 0;
  const start = performance.now();
  const loop = async () => {
    while (performance.now() - start < ms) {
      const { args, expected } = CALLS[tool](calls++);
      const text = await call(tool, args);
      if (text !== expected) throw new Error(`The answer is ${text}, and should be ${expected}.`);
    }
  };
  await Promise.all(Array.from({ length: inFlight }, loop));
  return (calls / (performance.now() - start)) * 1000;
}

/** The options that give `patchbay` one server, and a state folder that no other measurement has used. */
function patchbayOptions(folder, server) {
  const own = mkdtempSync(join(folder, 'cli-'));
  const config = join(own, 'mcp.json');
  writeFileSync(config, JSON.stringify({ mcpServers: { server } }));
  return ['--config', config, '--state-dir', join(own, 'state')];
}

async function serverFor({ transport, tool, isStateless, isBehindGateway, folder }) {
  const flags = [...(tool === 'ticket' ? ['--ticket'] : []), ...(isStateless ? ['--stateless'] : [])];
  if (transport !== 'stdio') return httpServer(transport, flags);
  const server = { command: process.execPath, args: [SERVER, ...flags] };
  if (!isBehindGateway) return server;
  return { command: process.execPath, args: [PATCHBAY, 'serve', ...patchbayOptions(folder, server)] };
}

const patchbay = (...args) => promisify(execFile)(process.execPath, [PATCHBAY, ...args]);

/** The time of a whole `patchbay call`. A first one, which fills the caches, is not counted. */
async function commandMs(options, samples) {
  const times = [];
  for (let sample = 0; sample <= samples; sample++) {
    const { value, ms } = await timed(() => patchbay('call', 'get-sum', 'a=2', `b=${sample}`, ...options));
    assert.ok(value.stdout.includes(`is ${2 + sample}.`), `Wrong answer: ${value.stdout}`);
    times.push(ms);
  }
  return median(times.slice(1));
}

/** The longest time for which a timer was kept waiting during `work`. */
async function longestBlockMs(work) {
  let longest = 0;
  let last = performance.now();
  const timer = setInterval(() => {
    const now = performance.now();
    longest = Math.max(longest, now - last);
    last = now;
  }, 1);
  await work();
  // Whatever the work has left for the next turns counts too.
  await sleep(20);
  clearInterval(timer);
  return longest;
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

/** Options with everything that a toolset does to a call, but for a confirmation of its own. `n` makes them unique. */
const toolsetOptions = (server, n = 0) => ({
  include: [{ server }, { server: 'files', tool: `read_${n}*` }],
  exclude: [{ tool: 'delete_*' }],
  overrides: [{ server, tool: 'ticket', name: 'open_ticket', bind: { priority: ({ context }) => context.priority } }],
  context: { priority: 'high' },
});

const WORKS = {
  async calls(load, options) {
    const { tool, isStateless, isBehindGateway, isQuick } = options;
    const session = await (await load())({ fast: await serverFor(options) }, { isStateless });
    const rate = (inFlight, ms) => callsPerSecond(session, tool, inFlight, isQuick ? ms / 5 : ms);
    // The first call loads and compiles the validators, in the gateway too.
    await session.call(tool, CALLS[tool](0).args);
    await rate(64, WARM_UP_MS * (isBehindGateway ? 2 : 1));
    const many = await rate(64, MEASURE_MS);
    await rate(1, MEASURE_MS / 2);
    const one = await rate(1, MEASURE_MS);
    await session.close();
    return { one, many };
  },

  /** The manager and a toolset take short turns in one process, so that the machine's changing speed meets both. */
  async toolsetCalls(load, options) {
    const session = await (await load())({ fast: await serverFor(options) });
    const toolset = session.manager.toolset(toolsetOptions('fast'));
    // The caller's own `priority` is replaced, so both send the same arguments.
    const through = { call: (_, args) => session.call('open_ticket', args, toolset) };
    const figures = {};
    for (const [figure, inFlight] of Object.entries({ many: 64, one: 1 })) {
      const turn = async () => [
        await callsPerSecond(session, 'ticket', inFlight, MEASURE_MS / 10),
        await callsPerSecond(through, 'ticket', inFlight, MEASURE_MS / 10),
      ];
      const turns = [];
      for (let count = 0; count < (options.isQuick ? 8 : 50); count++) turns.push(await turn());
      const warm = turns.slice(turns.length / 2);
      figures[figure] = median(warm.map(([, rate]) => rate));
      figures[`${figure}Ratio`] = median(warm.map(([own, rate]) => rate / own));
    }
    await session.close();
    return figures;
  },

  /** Each toolset is subscribed to and makes a call. Its selectors are its own, so that it shares nothing with another. */
  async toolsets(load, { tools, count, isQuick }) {
    const server = { ...stdioServer(tools - 1), connectTimeout: 180_000 };
    const session = await (await load())({ fast: { ...server, args: [...server.args, '--ticket'] } });
    assert.equal(session.toolCount, tools);
    const times = [];
    let made = 0;
    const makeAndDrop = async (number) => {
      for (const last = made + number; made < last; ) {
        const { value: toolset, ms } = await timed(() => session.manager.toolset(toolsetOptions('fast', made++)));
        if (times.length < 1000) times.push(ms);
        toolset.logs$.subscribe().unsubscribe();
        const { args, expected } = CALLS.ticket(made);
        assert.equal(await session.call('open_ticket', args, toolset), expected);
      }
    };
    // These fill the manager's bounded caches, and the code that is compiled on the way.
    await makeAndDrop(isQuick ? 1000 : 20_000);
    const before = await heldMegabytes();
    await makeAndDrop(isQuick ? count / 100 : count);
    const bytesEach = (((await heldMegabytes()) - before) * MB) / (isQuick ? count / 100 : count);
    await session.close();
    return { ms: median(times), firstMs: times[0], bytesEach: Math.max(0, bytesEach) };
  },

  async result(load, { megabytes, samples, isQuick }) {
    const session = await (await load())({ fast: stdioServer(2) });
    const bytes = megabytes * MB;
    const times = [];
    for (let sample = 0; sample <= (isQuick ? 1 : samples); sample++) {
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

  /** A first run with `isPriming` writes the lock. Later ones read it within their time, and must start no server. */
  async lockedStart(load, { count, folder, isPriming }) {
    const path = join(folder, 'patchbay.lock.json');
    const spawnFile = join(folder, 'spawns');
    writeFileSync(spawnFile, '');
    const servers = fleet(count, { env: { SPAWN_FILE: spawnFile } });
    const { session, ms } = await timedStart(
      await warmedUp(load),
      servers,
      isPriming ? {} : { lazy: true, lock: path },
    );
    if (isPriming) await (await importOurs()).writeLock(session.manager, { path });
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

  async blocks(load, { count, tools }) {
    const open = await load();
    const warm = await open({ warm: stdioServer() });
    await warm.manager.searchTools('filler');
    await warm.close();

    const servers = fleet(count, { ...stdioServer(tools / count), connectTimeout: 180_000 });
    let session;
    const connect = await longestBlockMs(async () => (session = await open(servers)));
    assert.equal(session.toolCount, tools);
    const { manager } = session;
    const list = await longestBlockMs(async () => {
      await Promise.all(Object.keys(servers).map((name) => manager.updateTools(name)));
      await manager.getAllTools();
    });
    const search = await longestBlockMs(async () => assert.ok((await manager.searchTools('filler')).length > 0));
    await session.close();
    return { connect, list, search };
  },

  async command(_, { folder, isQuick }) {
    const options = patchbayOptions(folder, { command: process.execPath, args: [EVERYTHING] });
    const samples = isQuick ? 1 : 3;
    const alone = await commandMs(options, samples);
    try {
      await patchbay('up', ...options);
    } catch (error) {
      console.error(`The time through "patchbay up" is unavailable: ${error.message}`);
      return { alone };
    }
    try {
      return { alone, throughUp: await commandMs(options, samples) };
    } finally {
      await patchbay('down', ...options);
    }
  },

  async import(load) {
    return { ms: (await timed(load)).ms };
  },
};

const [client, work, options = '{}'] = process.argv.slice(2);
const figures = await WORKS[work](CLIENTS[client].load, JSON.parse(options));
process.stdout.write(`${JSON.stringify(figures)}\n`, () => process.exit());
