import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import {
  fixture,
  isRunning,
  linesOf,
  nodeServer,
  recordingLogger,
  startHttpServer,
  tempDir,
  textOf,
  unruly,
} from '../support/index.js';
import { collect, testManager } from '../support/manager.js';

const SERVER = fixture('unruly-server.mjs');
const AWKWARD_TEXT = 'é 日本 🙂 }{ "quoted" \\ \r\n{"jsonrpc":"2.0","id":1,"result":{}}\nContent-Length: 3\r\n\r\n';
const NOTE_START =
  'data:text/javascript,import fs from "node:fs"; fs.appendFileSync(process.env.STARTS_FILE, `${process.pid}\\n`)';
const HEALTHY = nodeServer(fixture('fast-server.mjs'));

/** The unruly server and a healthy one, with default options. Each start of the first notes its process id. */
async function setUp(mode, transport, more = {}) {
  const folder = tempDir();
  const [COUNT_FILE, starts] = [join(folder, 'count'), join(folder, 'starts')];
  const { command, args } = unruly(mode);
  const config =
    transport === 'http'
      ? { url: (await startHttpServer(SERVER, [mode, '--http'], { COUNT_FILE })).url }
      : { command, args: ['--import', NOTE_START, ...args], env: { COUNT_FILE, STARTS_FILE: starts } };
  const { logger, warnings, entries } = recordingLogger();
  const manager = testManager({ logger });
  const started = manager.initializeFromConfig({ unruly: { ...config, ...more }, healthy: HEALTHY });
  const call = async (tool, input = {}, server = 'unruly') =>
    textOf(await manager.executeTool(tool, input, { server }));
  const tools = () => Object.values(manager.toolsManager.getTools()).filter(({ server }) => server === 'unruly');
  const names = () => tools().map(({ originalName }) => originalName);
  const [effects, pids] = [() => linesOf(COUNT_FILE), () => linesOf(starts)];
  return { manager, started, call, tools, names, warnings, entries, effects, pids };
}

type Scene = Awaited<ReturnType<typeof setUp>>;

async function echoes({ call, names }: Scene) {
  expect(names()).toEqual(expect.arrayContaining(['echo', 'pid', 'count']));
  const texts = [AWKWARD_TEXT, '', 'plain'];
  expect(await Promise.all(texts.map((text) => call('echo', { text })))).toEqual(texts);
}

async function echoesWithOneSpawn(scene: Scene) {
  await echoes(scene);
  expect(scene.pids().length).toBeLessThan(2);
}

const runsOnce = (tool) => async (scene: Scene) => {
  await expect(scene.call(tool)).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN', server: 'unruly' });
  await echoes(scene);
  expect(scene.effects()).toHaveLength(1);
};

const leavesNo = (pidTool) => async (scene: Scene) => {
  const pid = await scene.call(pidTool);
  expect(isRunning(pid)).toBe(true);
  await scene.manager.close();
  expect([pid, ...scene.pids()].filter(isRunning)).toEqual([]);
};

const OUTCOMES: Record<string, (scene: Scene) => Promise<void>> = {
  ok: echoes,
  banner: echoes,
  'json-logs': echoes,
  'unterminated-log': echoes,
  'content-length': echoes,
  'wrong-length': echoes,
  pretty: echoes,
  'split-utf8': echoes,
  'stderr-flood': echoes,
  'no-get': echoes,
  'exit-on-unknown': echoesWithOneSpawn,
  'ignore-unknown': echoesWithOneSpawn,
  'crash-on-call': runsOnce('crash'),
  'drop-stream': runsOnce('drop'),
  stubborn: leavesNo('pid'),
  grandchild: leavesNo('grandchild_pid'),
  async 'big-result'({ call }) {
    expect((await call('big')) === 'x'.repeat(32 * 1024 * 1024)).toBe(true);
  },
  async paged({ names, call }) {
    expect(new Set(names()).size).toBe(250);
    expect(await call('tool_246')).toBe('tool_246');
  },
  async 'cursor-loop'({ names, warnings }) {
    expect(names()).toEqual(['echo', 'pid', 'count']);
    expect(warnings().join()).toMatch(/cursor/);
  },
  async 'bad-tool'(scene) {
    await echoes(scene);
    expect(await scene.call('no_schema')).toBe('no_schema');
    expect(await scene.call('null_description')).toBe('null_description');
  },
  async 'false-capability'(scene) {
    await echoes(scene);
    expect([await scene.manager.listAllPrompts(), await scene.manager.listAllResources()]).toEqual([[], []]);
  },
  async 'list-changed'({ call, names }) {
    for (let change = 0; change < 5; change++) await call('mutate');
    await expect.poll(() => names().filter((name) => name.startsWith('gen_'))).toEqual(['gen_5']);
  },
  async 'change-storm'({ manager, call }) {
    const changes = collect(manager.toolChanges$);
    const before = Number(await call('list_count'));
    await call('storm');
    await expect.poll(async () => Number(await call('list_count'))).toBeGreaterThan(before);
    await manager.updateTools('unruly');
    expect(Number(await call('list_count')) - before).toBeLessThan(10);
    expect(changes).toEqual([]);
  },
  async 'odd-names'({ manager, tools }) {
    const odd = tools().slice(3);
    expect(new Set(odd.map(({ name }) => name)).size).toBe(6);
    for (const { name, originalName } of odd) {
      expect(name).toMatch(/^[a-zA-Z][a-zA-Z0-9_-]{0,63}$/);
      expect(textOf(await manager.executeTool(name))).toBe(originalName);
    }
  },
  async 'session-expiry'({ call, effects, entries }) {
    await call('expire');
    await Promise.all(Array.from({ length: 10 }, () => call('count')));
    expect(effects()).toHaveLength(10);
    expect(entries.filter(({ server, message }) => server === 'unruly' && /Handshake done/.test(message))).toHaveLength(
      2,
    );
  },
};

const MODES = execFileSync(process.execPath, [SERVER, '--list'], { encoding: 'utf8' })
  .trim()
  .split('\n')
  .map((line) => ({ mode: line.split(' ')[0], only: /\((\w+) only\)$/.exec(line)?.[1] }));
/** Over HTTP the test owns the process, so these have nothing to show. */
const ABOUT_THE_PROCESS = ['stubborn', 'grandchild', 'crash-on-call', 'stderr-flood'];

test('each of the 27 modes has an outcome', () => {
  expect(MODES).toHaveLength(27);
  expect(MODES.map(({ mode }) => mode).filter((mode) => !(mode in OUTCOMES))).toEqual(['exit-at-start', 'silent']);
});

describe.each(['stdio', 'http'])('over %s', (transport) => {
  const modes = MODES.filter(({ mode, only = transport }) => only === transport && mode in OUTCOMES)
    .map(({ mode }) => mode)
    .filter((mode) => transport === 'stdio' || !ABOUT_THE_PROCESS.includes(mode));

  test.each(modes)('%s', async (mode) => {
    const scene = await setUp(mode, transport);
    await scene.started;
    expect(scene.manager.getFailedConnections()).toEqual({});
    expect(await scene.call('echo', { text: 'well' }, 'healthy')).toBe('well');
    await OUTCOMES[mode](scene);
  });

  test('silent', async () => {
    const { manager, started, call, pids } = await setUp('silent', transport, { connectTimeout: 2500 });
    expect(await call('echo', { text: 'at once' }, 'healthy')).toBe('at once');
    expect(manager.getFailedConnections()).toEqual({});
    await started;
    expect(manager.getFailedConnections().unruly).toMatch(/timeout/);
    expect(pids().filter(isRunning)).toEqual([]);
  });
});

test('exit-at-start', async () => {
  const { manager, started, call } = await setUp('exit-at-start', 'stdio');
  await started;
  expect(manager.getFailedConnections().unruly).toMatch(/code 3.*fatal: UNRULY_SETTING is not set/s);
  expect(await call('echo', { text: 'well' }, 'healthy')).toBe('well');
});
