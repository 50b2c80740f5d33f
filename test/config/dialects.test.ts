import { mkdirSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { loadConfig } from 'mcp-patchbay';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { tempDir } from '../support/index.js';

const url = 'https://example.test/mcp';
const env = { TOKEN: 's3cret' };
const bearer = { url, headers: { Authorization: 'Bearer s3cret' } };

/** Saves the files in a new project, and loads the first. */
async function load(files, options = {}) {
  const folder = tempDir();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), typeof content === 'string' ? content : JSON.stringify(content));
  }
  const { servers, problems } = await loadConfig(join(folder, Object.keys(files)[0]), { env, ...options });
  return { folder, servers, problems: problems.map(({ message }) => message) };
}

async function loadEntry(name, entry, options = {}) {
  const { servers, problems, folder } = await load({ [name]: { mcpServers: { one: entry } } }, options);
  return { server: servers.one, problems, folder };
}

afterEach(() => void vi.unstubAllEnvs());

describe('a variable inside a text', () => {
  const entry = { url, headers: { Authorization: 'Bearer $TOKEN' } };

  it.each([
    ['.gemini/settings.json', entry, {}],
    ['.copilot/mcp-config.json', entry, {}],
    ['any.json', { ...entry, trust: false }, {}],
    ['any.json', { ...entry, tools: ['*'] }, {}],
    ['any.json', entry, { host: 'gemini' }],
    ['mcporter.json', { url, headers: { Authorization: 'Bearer ${TOKEN}' } }, {}],
  ])('expands in %s, for %j', async (name, written, options) => {
    expect(await loadEntry(name, written, options)).toMatchObject({ server: bearer, problems: [] });
  });

  it('is a problem if it is unset, except in a script', async () => {
    const inGemini = (written) => loadEntry('.gemini/settings.json', written);
    expect((await inGemini({ url, headers: { A: 'Bearer $GONE' } })).problems[0]).toContain('variable "GONE"');
    expect((await inGemini({ command: 'x', env: { A: 'pa$sword1' } })).problems[0]).not.toContain('sword1');
    const { server } = await inGemini({ command: 'sh', args: ['-c', 'echo $1 $each $TOKEN'] });
    expect(server.args).toEqual(['-c', 'echo $1 $each s3cret']);
  });
});

describe('fields', () => {
  const home = (path) => `${homedir()}/${path}`;

  it.each([
    [
      { command: '~/s.cjs', args: ['~/x', 'a~/b', '~user'] },
      { command: home('s.cjs'), args: [home('x'), 'a~/b', '~user'] },
    ],
    [{ command: 'node ~/s.cjs' }, { command: 'node', args: [home('s.cjs')] }],
    [{ command: { path: '~/s' } }, { command: home('s') }],
    [
      { command: 'ssh', args: ['host', '~/s'] },
      { command: 'ssh', args: ['host', '~/s'] },
    ],
    [
      { executable: 'x', args: ['a'] },
      { command: 'x', args: ['a'] },
    ],
    [{ command: ['x', 'a b'] }, { command: 'x', args: ['a b'] }],
    [
      { command: 'x', env_vars: ['UNSET', { name: 'TOKEN', source: 'local' }] },
      { command: 'x', env },
    ],
    [
      { url, env_http_headers: { A: 'UNSET', B: 'TOKEN' } },
      { url, headers: { B: 's3cret' } },
    ],
    [
      { url, tools: ['get_issue'] },
      { url, includeTools: ['get_issue'] },
    ],
    [
      { url, tools: [] },
      { url, includeTools: [] },
    ],
    [{ url, tools: ['*'] }, { url }],
    [{ url, tools: '*' }, { url }],
    [{ url, tools: { a: { approval_mode: 'approve' } } }, { url }],
    [
      { url, tools: ['a1', 'b'], includeTools: ['a*'] },
      { url, includeTools: ['a1'] },
    ],
    [
      { url, includeTools: ['run(ls)'] },
      { url, includeTools: ['run'] },
    ],
    [
      { base_url: url, allowedTools: ['a'] },
      { url, includeTools: ['a'] },
    ],
    [
      { url, blocked_tools: ['a'], auth: 'oauth' },
      { url, excludeTools: ['a'] },
    ],
    [{ url, bearerToken: '${TOKEN}', headers: { authorization: 'old' } }, bearer],
    [{ url, bearerTokenEnv: 'TOKEN' }, bearer],
    [{ url, sandboxEnabled: false, authProviderType: 'dynamic_discovery', oidc: false }, { url }],
    [
      { transport: { type: 'streamableHttp', ...bearer }, timeout: 1800 },
      { type: 'http', ...bearer, timeout: 1_800_000 },
    ],
    [
      { transport: { type: 'stdio', command: 'x' }, disabled: true },
      { type: 'stdio', command: 'x', disabled: true },
    ],
    [
      { url, scopes: ['a', 'b'], oauth_resource: url },
      { url, oauth: { scope: 'a b' } },
    ],
    [
      { url, oauthClientId: 'id', oauthGrantType: 'client_credentials', oauthScopes: ['a'] },
      { url, oauth: { clientId: 'id', grant: 'client_credentials', scope: 'a' } },
    ],
    [
      {
        url,
        oauth: { grant: 'device_code', resource: false, audiences: ['api'], authorizationParams: { prompt: 'none' } },
      },
      {
        url,
        oauth: { grant: 'device_code', resource: false, authorizationParams: { audience: 'api', prompt: 'none' } },
      },
    ],
    [
      { url, oauth: { tokenUrl: url, issuer: url } },
      { url, oauth: { issuer: url } },
    ],
    [
      { url, maxConcurrent: 1, logLevel: 'info' },
      { url, maxConcurrent: 1, logLevel: 'info' },
    ],
    [
      { url, lifecycle: { mode: 'keep-alive', idleTimeoutMs: 5000 } },
      { url, idleTimeout: 5000 },
    ],
  ])('%j', async (entry, expected) => {
    const { server, problems } = await loadEntry('mcp.json', entry);
    expect({ server, problems }).toStrictEqual({ server: expected, problems: [] });
  });

  it.each([
    [{ command: 'x', sandboxEnabled: true }, 'sandboxEnabled'],
    [{ command: 'x', environment_id: 'remote' }, 'environment_id'],
    [{ url, headersHelper: 'get-token' }, 'headersHelper'],
    [{ url, http_headers_helper: 'get-token' }, 'http_headers_helper'],
    [{ url, authProviderType: 'google_credentials' }, 'authProviderType'],
    [{ url, oidc: true }, 'oidc'],
    [{ url, oauth_resource: 'https://other.test' }, 'oauth_resource'],
    [{ url, auth: 'chatgpt' }, 'auth'],
    [{ url, oauth: { clientSecret: 's', tokenUrl: url } }, 'oauth.tokenUrl'],
    [{ url, requestOptions: { clientCertificate: { cert: 'a' } } }, 'requestOptions.clientCertificate'],
    [{ url, maxConcurrent: 1.5 }, 'maxConcurrent'],
    [{ url, logLevel: 'loud' }, 'logLevel'],
  ])('%j leaves the server out', async (entry, field) => {
    const { server, problems } = await loadEntry('mcp.json', entry);
    expect([server, problems]).toEqual([undefined, [expect.stringContaining(`"${field}"`)]]);
  });

  it.each(['cline_mcp_settings.json', '.roo/mcp.json'])('has a timeout in seconds in %s', async (name) => {
    expect((await loadEntry(name, { url, timeout: 1800 })).server.timeout).toBe(1_800_000);
  });

  it("takes mcporter's $env:NAME, and says that its imports are not followed", async () => {
    const mcpServers = { one: { baseUrl: url, headers: { Key: '$env:TOKEN' } } };
    const { servers, problems } = await load({ 'config/mcporter.json': { mcpServers, imports: ['cursor'] } });
    expect([servers.one.headers, problems]).toEqual([{ Key: 's3cret' }, [expect.stringContaining('"imports"')]]);
  });
});

describe('a server with no cwd', () => {
  it.each([
    ['.vscode/mcp.json', ''],
    ['.cursor/mcp.json', ''],
    ['.mcp.json', ''],
    ['.continue/mcpServers/a.json', ''],
    ['.kiro/settings/mcp.json', ''],
    ['.amazonq/mcp.json', ''],
    ['.amazonq/cli-agents/dev.json', ''],
    ['.crush.json', ''],
    ['config/mcporter.json', 'config'],
  ])('of %s starts in the project', async (name, place) => {
    const { server, folder } = await loadEntry(name, { command: 'node', args: ['server.js'] });
    expect(server.cwd).toBe(join(folder, place));
  });

  it("of the user's own file starts in the current folder", async () => {
    const home = tempDir();
    vi.stubEnv('HOME', home);
    vi.stubEnv('USERPROFILE', home);
    mkdirSync(join(home, '.cursor'));
    writeFileSync(join(home, '.cursor/mcp.json'), '{"mcpServers": {"a": {"command": "x"}}}');
    expect((await loadConfig(join(home, '.cursor/mcp.json'))).servers).toEqual({ a: { command: 'x' } });
  });
});

it.each([[{ mcp: { excluded: ['b'] } }], [{ mcp: { allowed: ['a'] } }], [{ excludeMCPServers: ['b'] }]])(
  "Gemini's %j switches a server off",
  async (settings) => {
    const { servers } = await load({ 'settings.json': { ...settings, mcpServers: { a: { url }, b: { url } } } });
    expect(servers).toEqual({ a: { url }, b: { url, disabled: true } });
  },
);

describe('opencode', () => {
  it('reads {file:…} beside the config, and names one that is missing', async () => {
    const remote = (file) => ({ type: 'remote', url, headers: { Authorization: `Bearer {file:${file}}` } });
    const loaded = await load({ 'opencode.jsonc': { mcp: { a: remote('key'), b: remote('none') } }, key: 's3cret\n' });
    expect(loaded).toMatchObject({
      servers: { a: bearer },
      problems: [expect.stringMatching(/"b".*none does not exist/)],
    });
  });

  it('reads its second form', async () => {
    const a = { type: 'remote', url, timeout: { startup: 2000, request: 3000 }, oauth: { client_id: '{env:TOKEN}' } };
    const { servers } = await load({ 'any.json': { mcp: { servers: { a } } } });
    const oauth = { clientId: 's3cret', redirectUri: 'http://127.0.0.1:19876/mcp/oauth/callback' };
    expect(servers).toEqual({ a: { url, connectTimeout: 2000, timeout: 3000, oauth } });
  });

  it.each([
    [{ tools: { 'git*': false } }, { includeTools: [] }],
    [{ tools: { git_push: false, bash: false, other_x: false } }, { excludeTools: ['push'] }],
    [{ permission: { '*': 'deny', 'git_get*': 'allow' } }, { includeTools: ['get*'] }],
    [{ permission: { 'git_*': 'ask' } }, {}],
  ])('hides the tools that %j hides', async (settings, filters) => {
    const { servers } = await load({ 'opencode.json': { ...settings, mcp: { git: { type: 'remote', url } } } });
    expect(servers).toEqual({ git: { url, ...filters } });
  });
});

describe('Continue', () => {
  it('takes a secret from .env before the environment, and keeps a number as it was written', async () => {
    const yaml = 'mcpServers:\n- name: a\n  command: x\n  args: [3.10, 007]\n  env:\n    K: ${{ secrets.TOKEN }}\n';
    const { servers } = await load({ '.continue/mcpServers/a.yaml': yaml, '.env': 'TOKEN=saved' });
    expect(servers.a).toMatchObject({ args: ['3.10', '007'], env: { K: 'saved' } });
  });

  it('says that it cannot fetch a block, and that a name is given twice', async () => {
    const yaml = `mcpServers:\n- uses: hub/db\n- {name: a, command: x}\n- {name: a, url: "${url}", apiKey: s3cret}`;
    const { servers, problems } = await load({ 'config.yml': yaml });
    expect(servers).toEqual({ a: bearer });
    expect(problems).toEqual([expect.stringMatching(/"hub\/db".*"uses"/), expect.stringContaining('given twice')]);
  });

  it('reads its older JSON', async () => {
    const experimental = { modelContextProtocolServers: [{ transport: { type: 'sse', url } }] };
    expect((await load({ 'config.json': { experimental } })).servers).toEqual({ 'server-1': { type: 'sse', url } });
  });

  it.each([
    ['mcpServers:\n\t- name: hunter2', /line 2, column 1: .*tab/],
    ['mcpServers:\n- name: a\n  args:\n  - @hunter2/x', /line 4, column 5: .*quotes/],
    ['mcpServers:\n- name: a\n\u00a0 command: hunter2', /line 3, column 1: .*U\+00A0/],
    ['mcpServers:\u00a0hunter2', /line 1, column 12: .*U\+00A0/],
    ['mcpServers: *hunter2', /alias/],
    ['', /the file is empty/],
  ])('names the fault in %j, and none of its text', async (yaml, cause) => {
    const error = await load({ 'config.yaml': yaml }).catch((caught) => caught);
    expect(error).toMatchObject({ code: 'INVALID_CONFIG', message: expect.stringMatching(cause) });
    expect(error.message).not.toContain('hunter2');
  });
});
