import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it, onTestFinished } from 'vitest';
import { after, pass, useFakeTime } from '../support/fake-time.js';
import { textOf } from '../support/index.js';
import { collect, testPool } from '../support/manager.js';
import { startPuppet, text, tool } from '../support/puppet.js';

/** Echoes its headers, and offers each caller one tool that bears the caller's name. */
async function startEchoServer() {
  const server = createServer(async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(405).end();
    const { id, method, params } = await json(request);
    if (id === undefined) return response.writeHead(202).end();
    const result = {
      initialize: {
        protocolVersion: params?.protocolVersion,
        capabilities: { tools: {} },
        serverInfo: { name: 'e', version: '1' },
      },
      'tools/list': { tools: [tool('headers'), tool(`only_${String(request.headers['x-user'])}`)] },
      'tools/call': text(JSON.stringify(request.headers)),
    }[method];
    await sleep(Number(id) % 5);
    const body = result ? { result } : { error: { code: -32601, message: 'Unknown method.' } };
    response
      .writeHead(200, { 'content-type': 'application/json' })
      .end(JSON.stringify({ jsonrpc: '2.0', id, ...body }));
  }).listen({ port: 0, host: '127.0.0.1', backlog: 1024 });
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return `http://127.0.0.1:${server.address().port}/mcp`;
}

it('keeps the headers, tools, searches and approvals of 200 tenants apart, with a cap of 50', async () => {
  const [url, shared] = [await startEchoServer(), await startPuppet()];
  const approvedBefore = new Set();
  const confirmation = {
    async requestConfirmation({ tenant, server, approval }) {
      if ((await approval.recall()).approved) approvedBefore.add(`${tenant} ${server}`);
      if (tenant === 'u7') await approval.remember();
      return true;
    },
  };
  const pool = testPool({
    confirmation,
    maxTenants: 50,
    start: { lazy: true },
    sharedServers: { shared: shared.config() },
    // One config for all, so that only the tenant tells their catalogues and approvals apart.
    servers: (tenant) => ({
      own: { url, headers: async () => ({ 'x-user': tenant, authorization: `Bearer token-${tenant}` }) },
    }),
  });
  const visit = async (tenant) => {
    const headers = JSON.parse(textOf(await (await pool.get(tenant)).executeTool('headers')));
    expect([headers['x-user'], headers.authorization]).toEqual([tenant, `Bearer token-${tenant}`]);
    await pool.use(tenant, async (manager) => {
      expect(Object.keys(await manager.getAllTools())).toEqual(['echo', 'headers', `only_${tenant}`]);
      expect((await manager.searchTools('only_u7')).every(({ tool: { name } }) => name === `only_${tenant}`)).toBe(
        true,
      );
      expect(textOf(await manager.executeTool('echo'))).toBe('puppet:echo');
    });
  };
  const tenants = Array.from({ length: 200 }, (_, n) => `u${n}`);
  for (let round = 0; round < 2; round++) await Promise.all(tenants.map(visit));

  expect(approvedBefore).toEqual(new Set(['u7 own', 'u7 shared']));
  expect(shared.connections).toBe(1);
  await expect.poll(() => pool.size).toBe(50);
}, 180_000);

it("gives each tenant a shared server's changes, but not its log or the power to stop it", async () => {
  const shared = await startPuppet();
  const pool = testPool({ sharedServers: { shared: shared.config() } });
  const [ann, bob] = await Promise.all([pool.get('a'), pool.get('b')]);
  const [logs, calls] = [collect(bob.logs$), collect(bob.calls$)];
  await ann.executeTool('echo');
  await ann.getClient('shared').disconnect();
  await ann.reinitializeAll();
  await pool.evict('a');
  shared.notify('notifications/message', { level: 'info', data: 'Tenant a called echo.' });
  shared.announceTools(['other']);
  await expect.poll(() => Object.keys(bob.toolsManager.getTools())).toEqual(['other']);
  expect([shared.connections, logs, calls]).toEqual([1, [], []]);
  await pool.close();
  await expect.poll(() => shared.sockets.size).toBe(0);
  await expect(pool.get('a')).rejects.toMatchObject({ code: 'CLOSED' });
});

it('closes an idle tenant, but never during a call', async () => {
  useFakeTime();
  const puppet = await startPuppet({ answers: { 'tools/call': () => after(400, text('slow')) } });
  const pool = testPool({ maxTenants: 1, idleTimeout: 30, servers: () => ({ s: puppet.config() }) });
  const call = (await pool.get('busy')).executeTool('echo');
  await pool.get('other');
  await expect.poll(() => puppet.paramsOf('tools/call')).toHaveLength(1);
  await pass(400);
  expect(textOf(await call)).toBe('slow');
  await expect.poll(() => [pool.size, puppet.sockets.size]).toEqual([0, 0]);
});

it('refuses a missing tenant, and tries again after a failure to find its servers', async () => {
  const config = (await startPuppet()).config();
  let attempts = 0;
  const pool = testPool({
    servers: () => (attempts++ === 0 ? Promise.reject(new Error('No database.')) : { s: config }),
  });
  await expect(pool.get(undefined)).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
  await expect(pool.get('a')).rejects.toThrow('No database.');
  expect([...(await pool.get('a')).getClients().keys()]).toEqual(['s']);
});

it('keeps a tenant open while it lists a lazy server, and fails the listing if it is evicted', async () => {
  const puppet = await startPuppet({ answers: { 'tools/list': () => sleep(100, { tools: [tool('echo')] }) } });
  const pool = testPool({ maxTenants: 1, start: { lazy: true }, servers: () => ({ s: puppet.config() }) });
  const list = async (tenant) => Object.keys(await (await pool.get(tenant)).getAllTools());
  expect(await Promise.all([list('a'), list('b')])).toEqual([['echo'], ['echo']]);

  const interrupted = (await pool.get('c')).getAllTools().catch(({ code }) => code);
  await pool.evict('c');
  expect(await interrupted).toBe('CLOSED');
});
