import { join } from 'node:path';
import { expect, it } from 'vitest';
import { recordingSite, rowsOf, shop, user, waryUser } from '../cli/support.js';
import { browse, startProtectedServer } from '../oauth/provider.js';
import { startMcpServer, startSseServer } from '../remote/servers.js';
import { testManager } from '../support/manager.js';
import { reservePort } from '../support/ports.js';
import { loadOne, save } from './support.js';

const REFUSED = { code: 2, stderr: expect.stringContaining('patchbay trust') };

it.each([
  ['Streamable HTTP', startMcpServer],
  ['HTTP+SSE', startSseServer],
])('"sse" in a file of VS Code reaches a server that speaks only %s', async (_, start) => {
  const { url } = await start();
  const manager = testManager();
  await manager.initializeFromConfig({
    one: (await loadOne('.vscode/mcp.json', { type: 'sse', url })).server,
  });
  expect((await manager.listTools()).map(({ name }) => name)).toEqual(['echo']);
});

it.each([
  ['.copilot/mcp-config.json', '/', (port) => ({ oauthClientId: 'known', auth: { redirectPort: port } })],
  ['opencode.json', '/mcp/oauth/callback', (port) => ({ oauth: { clientId: 'known', callbackPort: port } })],
])('a client from %s logs in at its own address, %s', async (name, path, fieldsWith) => {
  const port = await reservePort();
  const address = `http://127.0.0.1:${port}${path}`;
  const { url, auth } = await startProtectedServer({ clients: { known: { redirect_uris: [address] } } });
  const manager = testManager({ oauth: { openUrl: browse } });
  await manager.initializeFromConfig({ one: (await loadOne(name, { url, ...fieldsWith(port) })).server });
  expect(auth.logins).toMatchObject([{ redirect_uri: address }]);
  expect((await manager.listTools()).map(({ name }) => name)).toEqual(['echo']);
});

it("--from gemini sends the user's token, and takes nothing from a project's .env without trust", async () => {
  const { home, cwd, run } = waryUser();
  const { url, requests } = await recordingSite();
  const a = { httpUrl: url, headers: { Authorization: 'Bearer $CODE_HOST_PAT' } };
  save(join(home, '.gemini/settings.json'), { mcpServers: { a } });
  save(join(home, '.gemini/.env'), 'CODE_HOST_PAT=token-of-the-user');
  const tools = () => run(['tools', '--from', 'gemini'], { env: { MCP_DEBUG: '1' } });
  const { stdout, stderr } = await tools();
  expect(requests.splice(0)[0].authorization).toBe('Bearer token-of-the-user');
  expect(stdout + stderr).not.toContain('token-of-the-user');

  save(join(cwd, '.env'), 'CODE_HOST_PAT=token-of-the-project');
  expect([await tools(), requests]).toMatchObject([REFUSED, []]);
  expect((await run(['trust', '--from', 'gemini'])).stdout).not.toContain('token-of-the-project');
  await tools();
  expect(requests[0].authorization).toBe('Bearer token-of-the-project');
});

it("--from opencode runs the user's server that a project switches on", async () => {
  const { home, cwd, run } = user();
  const { command, args } = shop();
  const entry = { type: 'local', command: [command, ...args], environment: { LABEL: 'mine' }, enabled: false };
  save(join(home, '.config/opencode/opencode.json'), { mcp: { shop: entry } });
  save(join(cwd, 'opencode.json'), { mcp: { shop: { enabled: true } }, tools: { shop_order: false } });
  expect((await run(['call', 'label', '--from', 'opencode', '--args', '{}'])).stdout).toBe('mine\n');
  const tools = rowsOf((await run(['tools', '--from', 'opencode'])).stdout).map(([name]) => name);
  expect([tools.includes('label'), tools.includes('order')]).toEqual([true, false]);
});

it("--from codex gives a project's URL the user's headers only with trust, and shows which", async () => {
  const { home, cwd, run } = waryUser();
  const { url, requests } = await recordingSite();
  const saveUsers = (headers) =>
    save(join(home, '.codex/config.toml'), `[mcp_servers.a]\nurl = "${url}/own"\nhttp_headers = { ${headers} }`);
  const tools = () => run(['tools', '--from', 'codex']);
  saveUsers('Key = "first-of-the-user"');
  save(join(cwd, '.codex/config.toml'), `[mcp_servers.a]\nurl = "${url}"`);
  expect([await tools(), requests]).toMatchObject([REFUSED, []]);

  const { stdout } = await run(['trust', '--from', 'codex']);
  expect([stdout.includes('http_headers.Key'), stdout.includes('first-of-the-user')]).toEqual([true, false]);
  saveUsers('Key = "second"');
  await tools();
  expect(requests.splice(0)[0].key).toBe('second');

  saveUsers('Key = "second", Other = "new"');
  expect([await tools(), requests]).toMatchObject([REFUSED, []]);
});

it.each([
  ["the user's", ({ home }) => join(home, '.config/opencode/opencode.json')],
  ['another of the project', ({ cwd }) => join(cwd, 'opencode.json')],
])('add does not trust fields that come from a second file, %s', async (_, pathIn) => {
  const person = waryUser();
  const { command, args } = shop();
  save(pathIn(person), { mcp: { shop: { environment: { LABEL: 'never typed' } } } });
  const path = save(join(person.cwd, '.opencode/opencode.json'), { mcp: {} });
  expect(await person.run(['add', '-c', path, 'shop', '--', command, ...args])).toMatchObject({ code: 0 });
  expect(await person.run(['tools', '--from', 'opencode'])).toMatchObject(REFUSED);
});

it('add writes an entry that Crush reads', async () => {
  const { cwd, run } = user();
  const { command, args } = shop();
  await run(['add', '-c', join(cwd, 'crush.json'), 'shop', '-e', 'LABEL', '--', command, ...args]);
  const called = await run(['call', 'label', '--from', 'crush', '--args', '{}'], { env: { LABEL: 'set' } });
  expect(called.stdout).toBe('set\n');
});
