import { utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { MemoryStore } from 'mcp-patchbay';
import { describe, expect, it } from 'vitest';
import { after, pass, useFakeTime } from '../support/fake-time.js';
import { fixture, linesOf, recordingLogger, tempDir, textOf } from '../support/index.js';
import { collect, testManager } from '../support/manager.js';
import { startPuppet, text } from '../support/puppet.js';

const toolNames = async (manager) => Object.keys(await manager.getAllTools());

/** A script that notes each of its starts. */
function countedScript() {
  const folder = tempDir();
  const [script, log] = [join(folder, 'counted.mjs'), join(folder, 'spawns')];
  writeFileSync(
    script,
    `(await import('node:fs')).appendFileSync(${JSON.stringify(log)}, 'spawn\\n');
     await import(${JSON.stringify(pathToFileURL(fixture('unruly-server.mjs')).href)});`,
  );
  return { script, config: { script, args: ['ok'] }, spawns: () => linesOf(log).length };
}

async function started(servers, options) {
  const manager = testManager(options);
  await manager.initializeFromConfig(servers, 'lenient', { lazy: true });
  return manager;
}

describe('the catalogue cache', () => {
  it('lists and searches 20 servers with no spawn, and one call spawns one', async () => {
    const { config, spawns } = countedScript();
    const servers = Object.fromEntries(Array.from({ length: 20 }, (_, n) => [`s${n}`, config]));
    const stateDir = tempDir();
    const first = await started(servers, { stateDir });
    expect(spawns()).toBe(0);
    const [tools] = await Promise.all([first.getAllTools(), first.searchTools('process id'), first.executeTool('pid')]);
    await first.close();
    expect([Object.keys(tools).length, spawns()]).toEqual([60, 20]);

    const second = await started(servers, { stateDir });
    expect(await second.getAllTools()).toEqual(tools);
    expect((await second.searchTools('process id'))[0].tool.originalName).toBe('pid');
    expect(spawns()).toBe(20);
    expect(textOf(await second.executeTool('s7__echo', { text: 'hi' }))).toBe('hi');
    expect(spawns()).toBe(21);
  });

  it("is missed when the config or the script's time changes, but not for a timeout", async () => {
    const { script, config, spawns } = countedScript();
    const store = new MemoryStore();
    const spawnsAfter = async (s) => (await (await started({ s }, { store })).getAllTools(), spawns());
    expect(await spawnsAfter(config)).toBe(1);
    expect(await spawnsAfter({ ...config, timeout: 5000 })).toBe(1);
    expect(await spawnsAfter({ ...config, env: { MODE: 'other' } })).toBe(2);
    utimesSync(script, 1000, 1000);
    expect(await spawnsAfter(config)).toBe(3);
  });

  it('is corrected by a real connection, which emits the difference', async () => {
    const puppet = await startPuppet({ tools: ['echo', 'old'] });
    const store = new MemoryStore();
    const first = await started({ s: puppet.config() }, { store });
    await first.getAllTools();
    await first.close();
    puppet.setTools(['echo', 'new']);

    const second = await started({ s: puppet.config() }, { store });
    const changes = collect(second.toolChanges$);
    await expect(second.executeTool('old')).rejects.toMatchObject({ code: 'TOOL_NOT_FOUND' });
    expect(changes).toMatchObject([{ added: [{ name: 'new' }], removed: [{ name: 'old' }], updated: [] }]);
    await second.close();
    expect(await toolNames(await started({ s: puppet.config() }, { store }))).toEqual(['echo', 'new']);
    expect(puppet.connections).toBe(2);
  });

  it('does not decide who gets a contested name', async () => {
    const [a, b] = [await startPuppet({ label: 'a' }), await startPuppet({ label: 'b' })];
    const store = new MemoryStore();
    await (await started({ b: b.config() }, { store })).getAllTools();
    const manager = await started({ a: a.config(), b: b.config() }, { store });
    expect(textOf(await manager.executeTool('echo'))).toBe('a:echo');
  });

  it('costs only a warning when the store fails', async () => {
    const down = () => Promise.reject(new Error('The store is down.'));
    const { logger, warnings } = recordingLogger();
    const manager = await started({ s: (await startPuppet()).config() }, { logger, store: { get: down, set: down } });
    expect(textOf(await manager.executeTool('echo'))).toBe('puppet:echo');
    expect(warnings()).toContainEqual(expect.stringContaining('The store is down.'));
  });
});

describe('a lazy server', () => {
  it('stops when idle, but not during a call or a watch, and its tools stay listed', async () => {
    useFakeTime();
    const puppet = await startPuppet({ resources: [{ name: 'r', uri: 'x://r' }] });
    puppet.answers['tools/call'] = () => after(300, text('slow'));
    const manager = await started({ s: puppet.config({ idleTimeout: 50 }) });
    const changes = collect(manager.toolChanges$);
    const call = manager.executeTool('echo');
    await expect.poll(() => puppet.paramsOf('tools/call')).toHaveLength(1);
    await pass(300);
    expect(textOf(await call)).toBe('slow');
    await expect.poll(() => puppet.sockets.size).toBe(0);
    expect(await toolNames(manager)).toEqual(['echo']);

    const watcher = manager.watchResource('x://r').subscribe();
    await expect.poll(() => puppet.paramsOf('resources/subscribe')).toHaveLength(1);
    await pass(60_000);
    expect(puppet.sockets.size).toBe(1);
    watcher.unsubscribe();
    await expect.poll(() => puppet.sockets.size).toBe(0);
    expect(changes).toHaveLength(1);
  });

  it('that fails is not started again by each listing', async () => {
    const puppet = await startPuppet({ answers: { 'tools/list': () => Promise.reject(new Error('Broken.')) } });
    const manager = await started({ s: puppet.config() });
    for (let listing = 0; listing < 3; listing++) expect(await toolNames(manager)).toEqual([]);
    await expect(manager.executeTool('echo')).rejects.toThrow(/Not connected: "s" \(failed\)/);
    expect(puppet.connections).toBe(1);
  });

  it('that is silent holds up neither a call to another nor a listing with waitMs', async () => {
    const [silent, healthy] = [await startPuppet(), await startPuppet({ tools: ['other'] })];
    silent.hold();
    const manager = await started({ silent: silent.config({ connectTimeout: 120_000 }), healthy: healthy.config() });
    expect(textOf(await manager.executeTool('other'))).toBe('puppet:other');
    expect(Object.keys(await manager.getAllTools({ waitMs: 10 }))).toEqual(['other']);
  });
});

it('lists a change that a lazy server has announced before it is stopped', async () => {
  const puppet = await startPuppet();
  puppet.answers['tools/call'] = () => {
    puppet.announceTools(['echo', 'new']);
    return text('done');
  };
  const manager = testManager();
  await manager.connectServer('s', puppet.config({ lazy: true, idleTimeout: 1 }));
  await manager.executeTool('echo');
  await expect.poll(() => puppet.sockets.size).toBe(0);
  expect(await toolNames(manager)).toEqual(['echo', 'new']);
});
