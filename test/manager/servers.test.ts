import { PatchbayError } from 'mcp-patchbay';
import { describe, expect, it } from 'vitest';
import { isRunning, recordingLogger, textOf, unruly } from '../support/index.js';
import { collect, testManager } from '../support/manager.js';
import { never, startPuppet } from '../support/puppet.js';

const missing = { command: 'no-such-program-here' };
const toolNames = async (manager) => Object.keys(await manager.getAllTools());

describe('starting', () => {
  it('goes on without the failed in lenient mode, and lists why they failed', async () => {
    const { logger, warnings } = recordingLogger();
    const manager = testManager({ logger });
    const good = (await startPuppet()).config();
    await manager.initializeFromConfig({ missing, odd: { type: 'pigeon' }, good, off: { ...good, disabled: true } });
    expect([...manager.getClients().keys()]).toEqual(['good']);
    expect(manager.getFailedConnections()).toEqual({
      missing: expect.stringContaining('no-such-program-here'),
      odd: expect.stringMatching(/^Server "odd": Its config has the unknown type "pigeon"/),
    });
    expect(warnings()).toHaveLength(2);
    expect(manager.isInitialized).toBe(true);
  });

  it('rejects in lenient mode if all fail', async () => {
    const manager = testManager();
    await expect(manager.initializeFromConfig({ a: missing, b: {} })).rejects.toMatchObject({
      code: 'CONNECT_FAILED',
      message: expect.stringMatching(/"a"[^]*"b"|"b"[^]*"a"/),
    });
    expect(manager.isInitialized).toBe(false);
  });

  it('leaves none of a failed strict batch running, and the earlier servers as they were', async () => {
    const [earlier, quick, slow, failing] = await Promise.all(
      [1, 2, 3, 4].map((n) => startPuppet({ tools: [`t${n}`] })),
    );
    const manager = testManager();
    await manager.connectServer('earlier', earlier.config());
    slow.hold();
    failing.answers['tools/list'] = async () => {
      await expect.poll(() => quick.paramsOf('tools/list')).toHaveLength(1);
      throw new Error('Out of order.');
    };
    const batch = { quick: quick.config(), slow: slow.config(), failing: failing.config() };
    await expect(manager.initializeFromConfig(batch, 'strict')).rejects.toMatchObject({
      code: 'CONNECT_FAILED',
      server: 'failing',
    });
    await expect.poll(() => [quick, slow, failing].map(({ sockets }) => sockets.size)).toEqual([0, 0, 0]);
    expect(await toolNames(manager)).toEqual(['t1']);
    expect(Object.keys(manager.getFailedConnections())).toEqual(['failing']);
  });

  it('starts nothing of a strict batch with a wrong config', async () => {
    const puppet = await startPuppet();
    const manager = testManager();
    const starting = manager.initializeFromConfig(
      { good: puppet.config(), bad: { command: 'x', args: 'y' } },
      'strict',
    );
    await expect(starting).rejects.toMatchObject({
      code: 'INVALID_CONFIG',
      message: expect.stringContaining('"args"'),
    });
    expect(puppet.connections).toBe(0);
  });

  it('refuses a taken name, but not that of a server which never connected', async () => {
    const config = (await startPuppet()).config();
    const manager = testManager();
    await expect(manager.connectServer('s', missing)).rejects.toMatchObject({ code: 'CONNECT_FAILED' });
    const [first, second] = await Promise.allSettled([
      manager.connectServer('s', config),
      manager.connectServer('s', config),
    ]);
    expect(first.status).toBe('fulfilled');
    expect(second.reason).toBeInstanceOf(PatchbayError);
    expect(second.reason.toJSON()).toEqual({
      success: false,
      code: 'INVALID_CONFIG',
      error: expect.stringContaining('taken'),
    });
    expect(manager.getFailedConnections()).toEqual({});
    expect(await toolNames(manager)).toEqual(['echo']);
  });

  it('hides filtered tools from every path', async () => {
    const puppet = await startPuppet({ tools: ['read_a', 'read_secret', 'write'] });
    const manager = testManager();
    await manager.connectServer('s', puppet.config({ includeTools: ['read_*'], excludeTools: ['*secret'] }));
    expect(await toolNames(manager)).toEqual(['read_a']);
    await expect(manager.getClient('s').callTool('write')).rejects.toMatchObject({ code: 'TOOL_NOT_FOUND' });
    await expect(manager.executeTool('read_secret', {}, { server: 's' })).rejects.toMatchObject({
      code: 'TOOL_NOT_FOUND',
    });
    expect(puppet.paramsOf('tools/call')).toEqual([]);
  });
});

describe('applyConfig', () => {
  it('touches only what changed, and a changed server keeps its names', async () => {
    const [same, changed, gone, fresh] = await Promise.all(
      [['same'], ['echo', 'extra'], ['gone'], ['echo']].map((tools) => startPuppet({ tools })),
    );
    const manager = testManager();
    await manager.initializeFromConfig({ same: same.config(), changed: changed.config(), gone: gone.config() });
    const changes = collect(manager.toolChanges$);
    await manager.applyConfig({
      fresh: fresh.config(),
      same: same.config(),
      changed: changed.config({ excludeTools: ['extra'] }),
    });

    expect(await toolNames(manager)).toEqual(['same', 'echo', 'fresh__echo']);
    expect([same, changed].map(({ connections }) => connections)).toEqual([1, 2]);
    const events = changes.map(
      ({ server, added, removed, updated }) => `${server} +${added.length} -${removed.length} ~${updated.length}`,
    );
    expect(events.sort()).toEqual(['changed +0 -1 ~0', 'fresh +1 -0 ~0', 'gone +0 -1 ~0']);
  });

  it('keeps a running server whose new config is wrong', async () => {
    const puppet = await startPuppet();
    const { logger, warnings } = recordingLogger();
    const manager = testManager({ logger });
    await manager.applyConfig({ s: puppet.config() });
    await manager.applyConfig({ s: puppet.config({ timeout: 'soon' }) });
    expect(textOf(await manager.executeTool('echo'))).toBe('puppet:echo');
    expect([puppet.connections, warnings()]).toEqual([1, [expect.stringContaining('"timeout"')]]);
  });
});

describe('ending', () => {
  it('fails a call under way when its server is removed', async () => {
    const puppet = await startPuppet({ answers: { 'tools/call': never } });
    const manager = testManager();
    await manager.connectServer('s', puppet.config());
    const client = manager.getClient('s');
    const call = manager.executeTool('echo').catch((error) => error);
    await expect.poll(() => puppet.paramsOf('tools/call')).toHaveLength(1);
    expect(await Promise.all([manager.removeClient('s'), manager.removeClient('s')])).toEqual([true, false]);
    expect((await call).code).toBe('CLOSED');
    await expect(client.callTool('echo')).rejects.toMatchObject({ code: 'CLOSED' });
    await expect(client.connect()).rejects.toMatchObject({ code: 'CLOSED' });
  });

  it('is usable after disconnectAll, and not after close', async () => {
    const manager = testManager();
    await manager.connectServer('s', unruly('ok'));
    const pid = textOf(await manager.executeTool('pid'));
    await manager.disconnectAll();
    expect([isRunning(pid), manager.isInitialized, await toolNames(manager)]).toEqual([false, false, []]);

    await manager.connectServer('s', unruly('ok'));
    const next = textOf(await manager.executeTool('pid'));
    void manager.removeClient('s');
    await Promise.all([manager.close(), manager[Symbol.asyncDispose]()]);
    expect(isRunning(next)).toBe(false);
    for (const attempt of [
      manager.connectServer('t', unruly('ok')),
      manager.executeTool('pid'),
      manager.getAllTools(),
    ]) {
      await expect(attempt).rejects.toMatchObject({ code: 'CLOSED' });
    }
  });

  it('rejects a start that a close interrupts', async () => {
    const puppet = await startPuppet();
    puppet.hold();
    const manager = testManager();
    const starting = manager.initializeFromConfig({ s: puppet.config() }).catch((error) => error);
    await expect.poll(() => puppet.received).toHaveLength(1);
    await manager.close();
    expect((await starting).code).toBe('CLOSED');
    await expect.poll(() => puppet.sockets.size).toBe(0);
  });
});
