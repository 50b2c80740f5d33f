import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { MemoryStore } from 'mcp-patchbay';
import { describe, expect, it, vi } from 'vitest';
import { recordingLogger, tempDir, textOf } from '../support/index.js';
import { testManager, testPool } from '../support/manager.js';
import { startPuppet } from '../support/puppet.js';

const DOWN = { command: 'no-such-program' };
const offering = (label, tools = ['reset']) => startPuppet({ label, tools, prompts: [{ name: 'plan' }] });
const owners = async (manager) =>
  Object.fromEntries(Object.values(await manager.getAllTools()).map(({ name, server }) => [name, server]));

async function start(options, servers, startOptions = {}) {
  const manager = testManager(options);
  await manager.initializeFromConfig(servers, 'lenient', startOptions);
  return manager;
}

/** A store that has seen `staging` and then `production`, which both offer `reset`. */
async function afterOneRun(options = { stateDir: tempDir() }) {
  const [staging, production] = [await offering('staging'), await offering('production')];
  const servers = { staging: staging.config(), production: production.config() };
  await (await start(options, servers)).close();
  return { options, servers, staging, production };
}

describe('a contested name', () => {
  it.each([{}, { lazy: true }, { fromCache: true }])('is not given away while its server is down: %j', async (how) => {
    const { options, servers, staging, production } = await afterOneRun();
    staging.stop();
    const manager = await start(options, servers, how);

    await expect(manager.executeTool('reset')).rejects.toMatchObject({ server: 'staging' });
    await expect(manager.getPrompt('plan')).rejects.toMatchObject({ server: 'staging' });
    expect(production.paramsOf('tools/call')).toEqual([]);
    expect(textOf(await manager.executeTool('production__reset'))).toBe('production:reset');
  });

  it('holds in a folder that has catalogues and no names, as release 0.2.0 left it', async () => {
    const { options, servers, staging } = await afterOneRun();
    const folder = join(options.stateDir, 'records');
    const names = readdirSync(folder).filter((file) => file.startsWith('names'));
    expect(names).toHaveLength(2);
    for (const file of names) rmSync(join(folder, file));
    staging.stop();
    expect(await owners(await start(options, servers))).toEqual({ production__reset: 'production' });
  });

  it("names its server and that server's failure, and suggests no other", async () => {
    const { options, servers } = await afterOneRun();
    const manager = await start(options, { ...servers, staging: DOWN });
    const error = await manager.executeTool('reset').catch((thrown) => thrown);
    expect(error).toMatchObject({ code: 'TOOL_NOT_FOUND', message: expect.stringMatching(/"staging".*not found/s) });
    expect(error.message).not.toContain('production');
  });

  it('goes back to its server when that returns, through any number of starts without it', async () => {
    const { options, servers } = await afterOneRun();
    await (await start(options, { ...servers, staging: DOWN })).close();
    const manager = await start(options, { ...servers, staging: DOWN });
    await manager.applyConfig(servers);
    expect(await owners(manager)).toEqual({ reset: 'staging', production__reset: 'production' });
  });

  it('waits for a server that is slow', async () => {
    const { options, servers, staging } = await afterOneRun();
    const release = staging.hold();
    const manager = await start(options, servers, { waitMs: 0 });
    await expect.poll(() => owners(manager)).toEqual({ production__reset: 'production' });
    release();
    await expect.poll(() => owners(manager)).toEqual({ reset: 'staging', production__reset: 'production' });
  });

  it('holds when the servers are registered one by one in another order', async () => {
    const { options, servers } = await afterOneRun();
    const manager = testManager(options);
    await manager.connectServer('production', servers.production);
    expect(await owners(manager)).toEqual({ production__reset: 'production' });
    await manager.connectServer('staging', servers.staging);
    expect(textOf(await manager.executeTool('reset'))).toBe('staging:reset');
  });

  it.each([{ disabled: true }, { excludeTools: ['reset'] }, { timeout: 'wrong' }])(
    'stays with a server that has %j',
    async (change) => {
      const { options, servers } = await afterOneRun();
      const manager = await start(options, { ...servers, staging: { ...servers.staging, ...change } });
      expect(await owners(manager)).toEqual({ production__reset: 'production' });
    },
  );

  it("holds in a tenant's manager, for shared servers too, and not for another tenant", async () => {
    const [staging, production] = [await offering('staging'), await offering('production')];
    const store = new MemoryStore();
    const poolWith = (config) =>
      testPool({ store, sharedServers: { staging: config }, servers: () => ({ production: production.config() }) });
    const first = poolWith(staging.config());
    const before = await first.use('ann', owners);
    expect(before).toEqual({ reset: 'staging', production__reset: 'production' });
    await first.close();

    const second = poolWith(DOWN);
    expect(await second.use('ann', owners)).toEqual({ production__reset: 'production' });
    expect(await second.use('bob', owners)).toEqual({ reset: 'production' });
  });
});

it('keeps a name that nobody has contested from a later server, while its own is down', async () => {
  const [old, added] = [await offering('old'), await offering('added')];
  const options = { stateDir: tempDir() };
  await (await start(options, { old: old.config() })).close();
  expect(await owners(await start(options, { old: DOWN, added: added.config() }))).toEqual({ added__reset: 'added' });
});

it('keeps a contested name from a new server that comes first', async () => {
  const { options } = await afterOneRun();
  const servers = { added: (await offering('added')).config(), staging: DOWN };
  expect(await owners(await start(options, servers))).toEqual({ added__reset: 'added' });
});

it('keeps a qualified name that two servers spell alike', async () => {
  const [first, second] = [await offering('first'), await offering('second')];
  const options = { stateDir: tempDir(), naming: 'qualified' };
  const manager = testManager(options);
  await manager.connectServer('my.db', first.config());
  await manager.connectServer('my_db', second.config());
  const { my_db__reset: holder, ...rest } = await owners(manager);
  await manager.close();
  expect(holder).toBe('my.db');
  expect(await owners(await start(options, { 'my.db': DOWN, my_db: second.config() }))).toEqual(rest);
});

it('frees the names of a server that is removed by name', async () => {
  const { options, servers } = await afterOneRun();
  const manager = await start(options, servers);
  await manager.removeClient('staging');
  await manager.removeClient('production');
  await manager.close();
  expect(await owners(await start(options, { production: servers.production }))).toEqual({ reset: 'production' });
});

it('follows a change of the naming policy', async () => {
  const { options, servers } = await afterOneRun();
  const { logger, warnings } = recordingLogger();
  const manager = await start({ ...options, logger, naming: 'qualified' }, servers);
  expect([Object.keys(await owners(manager)), warnings()]).toEqual([['staging__reset', 'production__reset'], []]);
});

it('does not bind other servers on the store, or another scope', async () => {
  const { options, servers } = await afterOneRun();
  expect(await owners(await start(options, { other: servers.production }))).toEqual({ reset: 'other' });
  const scoped = await start({ ...options, nameScope: 'reports' }, { production: servers.production });
  expect(await owners(scoped)).toEqual({ reset: 'production' });
});

it('waits for a slow store, and does not replace names that it could not read', async () => {
  const store = new MemoryStore();
  const { options, servers } = await afterOneRun({ store });
  const get = store.get.bind(store);
  const withoutStaging = { ...servers, staging: DOWN };

  store.get = () => Promise.reject(new Error('The store is down.'));
  const { logger, warnings } = recordingLogger();
  const blind = await start({ store, logger }, withoutStaging);
  expect(warnings()).toContainEqual(expect.stringContaining('stored tool names of "staging": The store is down.'));
  store.get = (key) => new Promise((resolve) => setTimeout(() => resolve(get(key)), 200));
  await blind.close();

  expect(await owners(await start(options, withoutStaging))).toEqual({ production__reset: 'production' });
});

it('writes no names at a start that changes none', async () => {
  const store = new MemoryStore();
  const { options, servers } = await afterOneRun({ store });
  const set = vi.spyOn(store, 'set');
  await (await start(options, servers)).close();
  expect(set.mock.calls.filter(([key]) => key.startsWith('names/'))).toEqual([]);
  await (await start(options, { ...servers, third: servers.production })).close();
  expect(set.mock.calls.filter(([key]) => key.startsWith('names/'))).toHaveLength(1);
});

it('stores no name as text, since one may hold a secret', async () => {
  const stateDir = tempDir();
  await (await start({ stateDir }, { s: (await offering('s', ['use_hunter22'])).config() })).close();
  const folder = join(stateDir, 'records');
  const files = readdirSync(folder).filter((file) => file.startsWith('names'));
  expect(files.map((file) => readFileSync(join(folder, file), 'utf8'))).toEqual([
    expect.not.stringContaining('hunter22'),
  ]);
});
