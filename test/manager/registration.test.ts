import { copyFileSync, mkdirSync, rmSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { createMcpClient } from 'mcp-patchbay';
import { describe, expect, it, onTestFinished } from 'vitest';
import { fixture, recordingLogger, tempDir, textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { startPuppet, text, tool } from '../support/puppet.js';
import { symlink } from '../support/platform.js';

function script(path, folder = tempDir()) {
  mkdirSync(dirname(join(folder, path)), { recursive: true });
  copyFileSync(fixture('fast-server.mjs'), join(folder, path));
  return join(folder, path);
}

function ownClient(name) {
  const client = {
    name,
    connected: false,
    tools: [tool('greet')],
    connect: async () => void (client.connected = true),
    disconnect: async () => void (client.connected = false),
    isConnected: () => client.connected,
    listTools: async () => client.tools,
    callTool: async (_, { who }) => text(`Hello, ${who}`),
  };
  return client;
}

describe('scripts', () => {
  it('are registered without a start, once for all spellings, under unique names', async () => {
    const [first, second] = [script('weather.mjs'), script('weather.mjs')];
    const link = join(tempDir(), 'link.mjs');
    symlink(first, link);
    const manager = testManager();
    manager.registerOnly(first).registerOnly(link).registerOnly(relative('.', first)).registerOnly(second);
    expect([...manager.getClients().keys()]).toEqual(['weather', 'weather-2']);
    expect(await manager.getAllTools()).toEqual({});

    await manager.initializeAll();
    const client = manager.getClientByScript(link);
    expect([client.serverScript, client.isConnected()]).toEqual([first, true]);
    expect(manager.getToolClient('echo')).toBe(client);
    expect(manager.getClientByToolName('weather-2__echo').serverScript).toBe(second);
  });

  it('can be unregistered after the file is gone', async () => {
    const path = script('gone.mjs');
    const manager = testManager();
    await manager.initializeThis(path);
    rmSync(path);
    expect(await manager.unregisterClient(path)).toBe(true);
    expect([manager.getClientByScript(path), manager.getToolClient('echo')]).toEqual([undefined, undefined]);
    expect(() => manager.getClientByToolName('echo')).toThrow(expect.objectContaining({ code: 'TOOL_NOT_FOUND' }));
  });

  it('log a failure and go on, or raise it, and work once the file is there', async () => {
    const folder = tempDir();
    const [late, good] = [join(folder, 'late.mjs'), script('good.mjs')];
    const { logger, warnings } = recordingLogger();
    const manager = testManager({ logger });
    await manager.initializeScriptsAll([late, good]);
    expect(warnings()).toEqual([expect.stringContaining(late)]);
    expect(Object.keys(manager.getFailedConnections())).toEqual(['late']);
    await expect(manager.initializeThis(late, { failThenRaise: true })).rejects.toMatchObject({
      code: 'INVALID_CONFIG',
    });

    script('late.mjs', folder);
    await manager.initializeThis(late, { failThenRaise: true });
    expect([...manager.getClients().keys()]).toEqual(['late', 'good']);
  });
});

describe("a user's own client", () => {
  it('is connected, re-listed, called and disconnected like any server', async () => {
    const own = ownClient('own');
    const manager = testManager().registerOnly(own).registerOnly(own);
    expect(own.connected).toBe(false);
    await manager.initializeAll();
    expect(textOf(await manager.executeTool('greet', { who: 'you' }))).toBe('Hello, you');
    own.tools = [tool('wave')];
    await manager.updateTools(own);
    expect(Object.keys(await manager.getAllTools())).toEqual(['wave']);
    await manager.unregisterClient(own);
    expect(own.connected).toBe(false);
  });

  it('is handed back behind the confirmation', async () => {
    const manager = testManager({ confirmation: 'deny' });
    await manager.initializeThis(ownClient('own'));
    await expect(manager.getToolClient('greet').callTool('greet', {})).rejects.toMatchObject({ code: 'DENIED' });
  });

  it('is refused if it lacks a method or its name is taken', () => {
    const manager = testManager().registerOnly(ownClient('own'));
    expect(() => manager.registerOnly({ ...ownClient('x'), callTool: undefined })).toThrow(/lacks callTool/);
    expect(() => manager.registerOnly(ownClient('own'))).toThrow(/taken/);
  });
});

describe('createMcpClient', () => {
  it('works alone, and again after a disconnect', async () => {
    const client = createMcpClient(script('alone.mjs'));
    onTestFinished(() => client.disconnect());
    await client.connect();
    expect([client.name, Object.keys(await client.getTools())]).toEqual(['alone', expect.arrayContaining(['echo'])]);
    await client.disconnect();
    expect(client.isConnected()).toBe(false);
    expect(textOf(await client.callTool('echo', { text: 'hi' }))).toBe('hi');
  });

  it('can join a manager, which then follows its changes', async () => {
    const puppet = await startPuppet();
    const client = createMcpClient(puppet.config(), { name: 'joined' });
    const manager = testManager();
    await manager.initializeThis(client);
    puppet.announceTools(['other']);
    await expect.poll(() => manager.toolsManager.getTools().other?.server).toBe('joined');
    await manager.close();
    expect(client.isConnected()).toBe(false);
  });
});
