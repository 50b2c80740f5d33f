import { createClientManager, loadConfig, watchConfig } from 'mcp-patchbay';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { machine, url } from './support.js';

async function loadEntry(entry) {
  const { write, load } = machine();
  write({ 'any.json': { mcpServers: { one: entry, other: { url } } } });
  return load('any.json');
}

describe('a near miss of a field that restricts', () => {
  it.each([
    [{ excludedTools: ['drop'] }, 'excludeTools'],
    [{ exclude_tools: ['drop'] }, 'excludeTools'],
    [{ 'Exclude-Tools': 'drop' }, 'excludeTools'],
    [{ exlcudeTools: ['drop'] }, 'excludeTools'],
    [{ disabledTool: ['drop'] }, 'disabled_?[tT]ools'],
    [{ disallowedTools: ['drop'] }, 'Tools'],
    [{ denyTools: ['drop'] }, 'excludeTools'],
    [{ toolBlacklist: ['drop'] }, 'excludeTools'],
    [{ exclude: ['drop'] }, 'excludeTools'],
    [{ excludeTools: ['a'], excludedTools: ['drop'] }, 'excludeTools'],
    [{ allowTools: ['read'] }, 'allowed_?[tT]ools'],
    [{ enabledTools: [] }, 'enabled_tools'],
    [{ includedTools: ['read'] }, 'includeTools'],
    [{ tool_allowlist: ['read'] }, 'includeTools'],
    [{ Tools: ['read'] }, 'tools'],
    [{ tools: { exclude: ['drop'] } }, 'excludeTools'],
    [{ tools: { drop: false } }, 'excludeTools'],
    [{ tools: { drop: { enabled: false } } }, 'excludeTools'],
    [{ disable: true }, 'disabled'],
    [{ Disabled: 'true' }, 'disabled'],
    [{ disbaled: true }, 'disabled'],
    [{ isDisabled: true }, 'disabled'],
    [{ enable: false }, 'enabled'],
    [{ enabeld: false }, 'enabled'],
    [{ isActive: false }, 'enabled'],
    [{ max_concurrent: 1 }, 'maxConcurrent'],
    [{ sandbox_enabled: true }, 'sandboxEnabled'],
    [{ oAuth: false }, 'oauth'],
    [{ oauth: { isuer: 'https://login.test' } }, 'issuer'],
    [{ oauth: { Scope: 'read' } }, 'scope'],
    [{ transport: { type: 'sse', url, excludedTools: ['drop'] } }, 'excludeTools'],
    [{ type: 'pigeon', blockedTool: ['drop'] }, 'blocked_?[tT]ools'],
  ])('%j leaves the server out', async (fields, meant) => {
    expect(await loadEntry({ url, ...fields })).toEqual({
      servers: { other: { url } },
      problems: [{ server: 'one', message: expect.stringMatching(new RegExp(`Did you mean .*${meant}"\\?$`)) }],
    });
  });

  it.each([
    { enable: true, disable: false, isActive: true, excludedTools: [], disabledTool: null },
    { autoApprove: ['a'], alwaysAllow: ['a'], watchPaths: ['a'], remoteConfigured: true },
    {
      required: true,
      supports_parallel_tool_calls: true,
      default_tools_approval_mode: 'prompt',
      tools: { a: { approval_mode: 'approve' } },
    },
    { deferTools: 'never', disableToolCache: true, filterMapping: 'none', isDefaultServer: false, source: 'user' },
    { trust: true, extensionName: 'a', targetAudience: 'a', alwaysLoad: true, scope: 'user' },
    { gallery: true, version: '1', dev: { watch: 'a' }, sandbox: {}, remote: false, settings: {}, faviconUrl: url },
    { headers: { toString: 'a' } },
    { retryTools: ['a'], auth: 'oauth', tokenCacheDir: 'a', clientName: 'a' },
    { type: 'pigeon', include: ['a'], tool: 'a', active: false },
  ])('is not seen in %j', async (fields) => {
    const { servers, problems } = await loadEntry({ url, ...fields });
    expect([Object.keys(servers), problems]).toEqual([['one', 'other'], []]);
  });
});

it.each([{ disable: true }, { excludedTools: ['drop'] }, { sandboxEnabled: true }])(
  'stops a followed server whose entry gains %j',
  async (fields) => {
    const { write } = machine();
    const [path] = write({ 'any.json': { mcpServers: { one: { url }, other: { url } } } });
    const applyConfig = vi.fn();
    const watcher = await watchConfig(path, { applyConfig }, { intervalMs: 10, onProblem: () => {} });
    onTestFinished(() => watcher.close());
    write({ 'any.json': { mcpServers: { one: { url, ...fields }, other: { url: 7 } } } });
    await expect.poll(() => applyConfig.mock.lastCall[0]).toEqual({ other: { url } });
  },
);

it('gives a built-in type only the keys that a manager knows', async () => {
  const extras = {
    args: ['a'],
    env: { A: 'b' },
    cwd: '.',
    headers: { A: 'b' },
    oauth: { enabled: true, client_id: 'a', scopes: ['a'], callbackPort: 1, audiences: ['a'], tokenParamName: 'a' },
    autoApprove: [],
    enabled: true,
    tools: ['a'],
    lazy: true,
  };
  const { write, load } = machine();
  const [script] = write({ 'server.js': '' });
  const addresses = [
    ...[undefined, 'stdio', 'local'].flatMap((type) => [
      { type, command: 'node', url },
      { type, script },
    ]),
    ...[undefined, 'http', 'sse', 'remote'].flatMap((type) => [
      { type, url },
      { type, baseUrl: url },
      { type, script: url },
    ]),
    ...[undefined, 'ws'].map((type) => ({ type, url: 'ws://example.test' })),
    { type: 'http', url, command: 'node' },
  ];
  write({
    'any.json': {
      mcpServers: Object.fromEntries(addresses.map((address, index) => [index, { ...address, ...extras }])),
    },
  });
  const { servers, problems } = await load('any.json');
  expect([Object.keys(servers).length, problems]).toEqual([addresses.length, []]);

  const manager = createClientManager();
  onTestFinished(() => manager.close());
  // They are lazy, so each is checked and none is started.
  await manager.initializeFromConfig(servers, 'strict');
  await expect(manager.initializeFromConfig({ raw: { url, ...extras } } as never, 'strict')).rejects.toThrow(
    'no option',
  );
});

it.each([
  [(path) => loadConfig(path, { input: {} } as never), /no option "input".*"inputs"/],
  [(path) => loadConfig(path, { host: 'claude' } as never), /"host" to be .*claude-code/],
  [(path) => loadConfig(path, { maxBytes: Number.NaN }), /"maxBytes"/],
  [
    (path) => watchConfig(path, { applyConfig() {} }, { onProblems() {} } as never),
    /no option "onProblems".*"onProblem"/,
  ],
  [(path) => watchConfig(path, { applyConfig() {} }, { intervalMs: 0 }), /"intervalMs"/],
])('refuses a wrong option (%#)', async (use, message) => {
  const [path] = machine().write({ 'any.json': { mcpServers: {} } });
  await expect(use(path)).rejects.toMatchObject({ code: 'INVALID_CONFIG', message: expect.stringMatching(message) });
});
