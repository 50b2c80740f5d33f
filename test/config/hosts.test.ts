import { mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { loadConfig } from 'mcp-patchbay';
import { describe, expect, it } from 'vitest';
import { loadOne, machine, save, url } from './support.js';
import { isWindows } from '../support/platform.js';

describe('a timeout', () => {
  it.each([
    ['.amazonq/mcp.json', 60_000, 60_000],
    ['~/.aws/amazonq/mcp.json', 3600, 3600],
    ['.kiro/settings/mcp.json', 120_000, 120_000],
    ['.gemini/settings.json', 60_000, 60_000],
    ['cline_mcp_settings.json', 7200, 7_200_000],
    ['.cursor/mcp.json', 60, 60_000],
  ])('beside autoApprove in %s, of %d, is %d ms', async (name, timeout, expected) => {
    const loaded = await loadOne(name, { url, timeout, autoApprove: [] });
    expect(loaded).toMatchObject({ server: { timeout: expected }, problems: [] });
  });

  it.each([60_000, 3000])('of %d that could be in either unit is a problem', async (timeout) => {
    const loaded = await loadOne('mcp.json', { url, timeout, autoApprove: [] });
    expect(loaded).toMatchObject({ server: { timeout }, problems: [expect.stringMatching(/Cline.*Amazon Q/)] });
  });
});

it("Kiro's ${workspaceFolder} is the project", async () => {
  const { project, write } = machine();
  const [path] = write({
    '.kiro/settings/mcp.json': { mcpServers: { a: { script: 's.py', args: ['${workspaceFolder}'] } } },
  });
  expect((await loadConfig(path)).servers.a).toEqual({ script: join(project, 's.py'), args: [project], cwd: project });
});

it.each([
  ['~/.kiro/settings/mcp.json', 'mcpServers'],
  ['~/.aws/amazonq/mcp.json', 'mcpServers'],
  ['~/.config/crush/crush.json', 'mcp'],
])("a server of the user's %s has no folder of its own", async (name, key) => {
  const [path] = machine().write({ [name]: { [key]: { a: { command: 'x' } } } });
  expect((await loadConfig(path)).servers).toEqual({ a: { command: 'x' } });
});

it.each([
  ['.vscode/mcp.json', 'http'],
  ['~/Code - Insiders/User/profiles/1a/mcp.json', 'http'],
  ['.cursor/mcp.json', 'http'],
  ['config/mcporter.json', 'http'],
  ['.gemini/settings.json', 'sse'],
  ['.copilot/mcp-config.json', 'sse'],
  ['.mcp.json', 'sse'],
])('"sse" in %s is %s', async (name, type) => {
  expect((await loadOne(name, { type: 'sse', url })).server).toEqual({ type, url });
});

describe('the callback address', () => {
  const oauth = { clientId: 'id' };
  it.each([
    ['.copilot/mcp-config.json', { oauthClientId: 'id' }, 'http://127.0.0.1:0/'],
    ['.mcp.json', { oauthClientId: 'id', auth: { redirectPort: 4000 } }, 'http://127.0.0.1:4000/'],
    ['.mcp.json', { oauth: { ...oauth, callbackPort: 4000 }, tools: ['*'] }, 'http://localhost:4000/callback'],
    ['opencode.json', { oauth }, 'http://127.0.0.1:19876/mcp/oauth/callback'],
    ['opencode.json', { oauth: { ...oauth, callbackPort: 4000 } }, 'http://127.0.0.1:4000/mcp/oauth/callback'],
    ['opencode.json', { oauth: { callbackPort: 4000, redirectUri: 'http://localhost:1/a' } }, 'http://localhost:1/a'],
    ['crush.json', { oauth: true, oauth_client_id: 'id', oauth_callback_port: 4000 }, 'http://localhost:4000/callback'],
    ['.vscode/mcp.json', { oauth }, 'http://127.0.0.1:33418/'],
    ['.gemini/settings.json', { oauth }, 'http://localhost:0/oauth/callback'],
    ['.cursor/mcp.json', { auth: { CLIENT_ID: 'id' } }, 'http://localhost:8787/callback'],
    ['.amazonq/mcp.json', { oauth: { redirectUri: '127.0.0.1:7777' } }, 'http://127.0.0.1:7777'],
    ['opencode.json', { oauth: { scope: 'a' } }, undefined],
    ['.copilot/mcp-config.json', { oauthClientId: 'id', oauthGrantType: 'client_credentials' }, undefined],
    ['mcp.json', { oauth }, undefined],
  ])('in %s, for %j, is %s', async (name, fields, address) => {
    expect((await loadOne(name, { url, ...fields })).server.oauth.redirectUri).toBe(address);
  });

  // The first is the address that `codex mcp login` printed for this server.
  it.each([
    ['mcp_oauth_callback_port = 5555', '', 'http://127.0.0.1:5555/callback/c_lzIUrzCF0l'],
    ['', ', callback_url = "http://127.0.0.1/callback"', 'http://127.0.0.1:0/callback'],
    ['', ', callback_port = 4444', 'http://127.0.0.1:4444/callback/c_lzIUrzCF0l'],
  ])('in Codex, for %j and %j, is %s', async (top, more, address) => {
    const { write, load } = machine();
    write({
      '~/.codex/config.toml': top,
      '.codex/config.toml': `[mcp_servers.a]\nurl = "http://127.0.0.1:8931/mcp"\noauth = { client_id = "id"${more} }`,
    });
    expect((await load('.codex/config.toml')).servers.a.oauth.redirectUri).toBe(address);
  });
});

describe("Gemini CLI's dotenv files", () => {
  const SETTINGS = '~/.gemini/settings.json';
  const mcpServers = { a: { url, headers: { A: 'Bearer $PAT' } } };
  const tokenFrom = async (files, env = {}, settings = {}) => {
    const { write, load } = machine();
    write({ [SETTINGS]: { mcpServers, ...settings }, ...files });
    const { servers, problems } = await load(SETTINGS, { env });
    return servers.a?.headers.A.slice('Bearer '.length) ?? problems[0].message;
  };

  it('are searched from the project up, and then in the home folder', async () => {
    const order = ['.gemini/.env', '.env', '../.gemini/.env', '../.env', '~/.gemini/.env', '~/.env'];
    for (const [index, first] of order.entries()) {
      expect(await tokenFrom(Object.fromEntries(order.slice(index).map((name) => [name, `PAT=${name}`])))).toBe(first);
    }
  });

  it('lose to the environment, and may be ignored in the project', async () => {
    const files = { '.env': 'PAT=theirs', '~/.gemini/.env': 'export PAT="mine" # note\r\n' };
    expect(await tokenFrom(files, { PAT: 'set' })).toBe('set');
    expect(await tokenFrom(files, {}, { advanced: { ignoreLocalEnv: true } })).toBe('mine');
    expect(await tokenFrom(files, {}, { advanced: { excludedEnvVars: ['PAT'] } })).toContain('not set');
  });

  it.each(['\r\n', '\r'])('may end their lines with %j', async (end) => {
    expect(await tokenFrom({ '.env': ['A=1', 'PAT=mine', 'B=2'].join(end) })).toBe('mine');
  });

  it('are named when the one that counts lacks the variable, or cannot be read', async () => {
    expect(await tokenFrom({ '.env': 'OTHER=1', '~/.gemini/.env': 'PAT=mine' })).toMatch(/"PAT".*first.*app.\.env/);
    expect(await tokenFrom({ '~/.env': Buffer.from('\ufeffPAT=mine', 'utf16le') })).toMatch(/"PAT".*not UTF-8/);
  });

  it('do not include a folder of that name, and give a server only what its entry names', async () => {
    const { pathOf, write, load } = machine();
    mkdirSync(pathOf('.env'));
    const a = { command: 'x', env: { A: '$PAT' } };
    write({ [SETTINGS]: { mcpServers: { a } }, '~/.gemini/.env': 'PAT=mine\nGEMINI_API_KEY=other' });
    expect((await load(SETTINGS, { env: {} })).servers.a.env).toEqual({ A: 'mine' });
  });
});

describe('entries of one name in several files', () => {
  const [CODEX, OPENCODE] = ['~/.codex/config.toml', '~/.config/opencode/opencode.json'];
  const remote = `[mcp_servers.a]\nurl = "${url}"\nhttp_headers = { Key = "mine" }\n`;

  it('are merged in Codex: tables by key, and lists whole', async () => {
    const { project, write, load } = machine();
    write({
      [CODEX]: '[mcp_servers.a]\ncommand = "x"\nenabled = false\ndisabled_tools = ["x"]\nenv = { A = "1" }',
      '.codex/config.toml': '[mcp_servers.a]\nenabled = true\ndisabled_tools = ["y"]\nenv = { B = "2" }',
    });
    const a = { command: 'x', cwd: project, env: { A: '1', B: '2' }, excludeTools: ['y'] };
    expect(await load('.codex/config.toml')).toEqual({ servers: { a }, problems: [] });
  });

  it("are merged in opencode, where {file:…} stays beside the user's file", async () => {
    const { write, load } = machine();
    write({
      [OPENCODE]: { mcp: { a: { type: 'remote', url, headers: { Key: '{file:key}' }, enabled: false } } },
      '~/.config/opencode/key': 'mine',
      key: 'theirs',
      'opencode.json': { mcp: { a: { enabled: true } }, tools: { a_drop: false } },
    });
    expect((await load('opencode.json')).servers).toEqual({
      a: { url, headers: { Key: 'mine' }, excludeTools: ['drop'] },
    });
  });

  it('are merged in Crush, which joins lists', async () => {
    const { write, load } = machine();
    write({
      '~/.config/crush/crush.json': { mcp: { a: { type: 'http', url, disabled_tools: ['x'] } } },
      'crush.json': { mcp: { a: { disabled_tools: ['y'] } } },
    });
    expect((await load('crush.json')).servers).toEqual({ a: { type: 'http', url, excludeTools: ['x', 'y'] } });
  });

  it("are no problem where the user's is the part", async () => {
    const { write, load } = machine();
    write({ [CODEX]: '[mcp_servers.a]\ntool_timeout_sec = 5', '.codex/config.toml': remote });
    expect(await load(CODEX)).toEqual({ servers: {}, problems: [] });
    expect((await load('.codex/config.toml')).servers.a).toEqual({ url, headers: { Key: 'mine' }, timeout: 5000 });
  });

  it.each(['url', 'httpUrl'])("keep the user's headers from a project's own %s until it is trusted", async (field) => {
    const { project, write, load } = machine();
    const other = 'https://other.test/mcp';
    write({ [CODEX]: remote, '.codex/config.toml': `[mcp_servers.a]\n${field} = "${other}"` });
    const { servers, problems } = await load('.codex/config.toml');
    expect([servers.a.url, servers.a.headers]).toEqual([other, undefined]);
    expect(problems).toEqual([{ server: 'a', message: expect.stringContaining('until the project is trusted') }]);

    write({ [CODEX]: `${remote}[projects.${JSON.stringify(project)}]\ntrust_level = "trusted"` });
    expect((await load('.codex/config.toml')).servers.a).toMatchObject({ url: other, headers: { Key: 'mine' } });
  });

  it("keep the user's client secret from a project's own issuer", async () => {
    const { write, load } = machine();
    const oauth = { clientId: 'id', clientSecret: 'secret-of-the-user', issuer: 'https://own.test' };
    write({
      [OPENCODE]: { mcp: { a: { type: 'remote', url, oauth } } },
      'opencode.json': { mcp: { a: { oauth: { issuer: 'https://other.test' } } } },
    });
    const { servers, problems } = await load('opencode.json');
    expect([servers, problems[0].message]).toEqual([{}, expect.stringContaining('until the project is trusted')]);
  });

  it('are not merged with a file outside the usual places', async () => {
    const { project, write } = machine();
    write({ [CODEX]: remote });
    const path = save(join(dirname(project), 'copy.toml'), `[mcp_servers.a]\nurl = "${url}"`);
    expect((await loadConfig(path)).servers).toEqual({ a: { url } });
  });
});

describe.skipIf(isWindows)('goose, in its Unix folder', () => {
  const CONFIG = '~/.config/goose/config.yaml';
  const loadWith = (extensions, files = {}) => {
    const { write, load } = machine();
    write({ [CONFIG]: { extensions }, ...files });
    return load(CONFIG, { env: {} });
  };

  it('takes env_keys from secrets.yaml, and hides the tools that are never allowed', async () => {
    const a = { type: 'stdio', cmd: 'x', args: ['Key:${KEY}'], env_keys: ['KEY'] };
    const files = {
      '~/.config/goose/secrets.yaml': 'KEY: pa$SWORD_${X}\nOTHER: b',
      '~/.config/goose/permission.yaml': 'user:\n  never_allow: [a__drop, b__read]',
    };
    expect((await loadWith({ a }, files)).servers).toEqual({
      a: { type: 'stdio', command: 'x', args: ['Key:${KEY}'], env: { KEY: 'pa$SWORD_${X}' }, excludeTools: ['drop'] },
    });
  });

  it('names what only goose has', async () => {
    const { servers, problems } = await loadWith({
      developer: { enabled: true, type: 'builtin' },
      todo: { enabled: true, type: 'platform' },
      code: { enabled: true, type: 'inline_python', code: 'pass' },
      locked: { enabled: true, type: 'stdio', cmd: 'x', env_keys: ['KEY'] },
    });
    expect(servers).toEqual({});
    expect(problems).toEqual([
      { message: expect.stringContaining('built-in "developer", "todo"') },
      { server: 'code', message: expect.stringContaining('only goose') },
      { server: 'locked', message: expect.stringMatching(/"KEY".*keyring/) },
    ]);
  });

  it("reads a recipe's list", async () => {
    const { write, load } = machine();
    write({ 'recipe.yaml': { extensions: [{ type: 'sse', name: 'a', uri: url, timeout: 30 }] } });
    expect((await load('recipe.yaml')).servers).toEqual({ a: { type: 'sse', url, timeout: 30_000 } });
  });
});
