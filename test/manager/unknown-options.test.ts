import {
  clientManagerModule,
  createClientManager,
  createMcpClient,
  getClientManager,
  HttpTransportPlugin,
} from 'mcp-patchbay';
import { describe, expect, it } from 'vitest';
import { fixture, nodeServer, textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { startPuppet } from '../support/puppet.js';

const suggesting = (name) =>
  expect.objectContaining({ code: 'INVALID_CONFIG', message: expect.stringContaining(`Did you mean "${name}"`) });
const url = 'http://127.0.0.1:1/mcp';

describe('an unknown option is refused, with the nearest name', () => {
  it.each([
    ['middleware', () => createClientManager({ middlewares: [] })],
    ['confirmation', () => getClientManager({ confirmaton: 'deny' })],
    ['stateDir', () => clientManagerModule({ state_dir: 'x' })],
    ['interactive', () => createClientManager({ oauth: { interactiv: false } })],
    ['maxListItems', () => createClientManager({ limits: { maxListItem: 1 } })],
    ['interceptors', () => createMcpClient({ url }, { interceptor: [] })],
    ['excludeTools', () => createMcpClient({ url, excludedTools: ['*'] })],
    ['server', () => testManager().watchResource('a:b', { servre: 's' })],
  ])('%s', (name, make) => {
    expect(make).toThrow(suggesting(name));
  });

  it.each([
    ['lazy', (manager) => manager.initializeFromConfig({}, 'strict', { lazey: true })],
    ['waitMs', (manager) => manager.applyConfig({}, { wait_ms: 1 })],
    ['failThenRaise', (manager) => manager.initializeThis('x.js', { failThenRise: true })],
    ['failThenRaise', (manager) => manager.initializeAll({ failThanRaise: true })],
    ['waitMs', (manager) => manager.getAllTools({ wait: 1 })],
    ['waitMs', (manager) => manager.listAllPrompts({ waitms: 1 })],
    ['waitMs', (manager) => manager.listAllResources({ waitms: 1 })],
    ['server', (manager) => manager.searchTools('x', { servers: ['s'] })],
    ['signal', (manager) => manager.getPrompt('x', {}, { singal: AbortSignal.abort() })],
  ])('%s, of a method', async (name, call) => {
    await expect(call(testManager())).rejects.toEqual(suggesting(name));
  });

  it.each([
    ['excludeTools', { command: 'node', excludedTools: ['delete_*'] }],
    ['includeTools', { script: fixture('fast-server.mjs'), include_tools: ['read'] }],
    ['disabled', { url, disable: true }],
    ['headers', { type: 'sse', baseUrl: url, header: {} }],
    ['timeout', { url: 'ws://127.0.0.1:1', timeoutMs: 1 }],
    ['lazy', { type: 'in-memory', server: () => {}, Lazy: true }],
  ])("%s, of a built-in type's config", async (name, config) => {
    await expect(testManager().connectServer('s', config)).rejects.toEqual(suggesting(name));
  });
});

it('refuses confirmation for a lone client, which would not ask it', () => {
  expect(() => createMcpClient({ url }, { confirmation: 'deny' })).toThrow(/no option "confirmation"/);
});

it.each([
  [{ url, env: { KEY: 'x' } }, /no option "env"/],
  [{ script: url, args: ['--read-only'] }, /takes none/],
  [{ url, baseUrl: 'http://127.0.0.1:2' }, /has both/],
  [{ url: 'ws://127.0.0.1:1', oauth: { clientId: 'x' } }, /gets no OAuth/],
])('refuses a field that would have no effect: %j', async (config, message) => {
  await expect(testManager().connectServer('s', config)).rejects.toThrow(message);
});

it('leaves a server with a misspelt field out of a lenient start, and runs the others', async () => {
  const [good, bad] = [await startPuppet(), await startPuppet()];
  const manager = testManager();
  await manager.initializeFromConfig({ good: good.config(), bad: bad.config({ excludedTools: ['echo'] }) });
  expect([Object.keys(manager.getFailedConnections()), bad.connections]).toEqual([['bad'], 0]);
});

it('takes an undefined option as left out, and a type that decides between two addresses', async () => {
  const manager = testManager({ unset: undefined });
  const more = { type: 'stdio', url, headers: {}, unset: undefined };
  await manager.connectServer('s', nodeServer(fixture('fast-server.mjs'), [], more));
  expect(textOf(await manager.executeTool('echo', { text: 'a' }, { unset: undefined }))).toBe('a');
});

it('leaves a plugin its own fields, but not a misspelt restriction', async () => {
  const plugin = { type: 'mine', create: () => Promise.reject(new Error('It was asked.')) };
  class Renamed extends HttpTransportPlugin {
    override readonly type = 'renamed';
  }
  const manager = testManager({ transports: [plugin, new Renamed()] });
  await expect(manager.connectServer('s', { type: 'mine', tools: [], timeouts: 1 })).rejects.toThrow('It was asked.');
  await expect(manager.connectServer('s', { type: 'mine', excludedTools: [] })).rejects.toEqual(
    suggesting('excludeTools'),
  );
  await expect(manager.connectServer('s', { type: 'renamed', url, haeders: {} })).rejects.toEqual(
    suggesting('headers'),
  );
});
