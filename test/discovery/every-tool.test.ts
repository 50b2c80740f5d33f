import { ServerManager } from 'mcp-patchbay';
import { CodeMode } from 'mcp-patchbay/code-mode';
import { createGateway } from 'mcp-patchbay/gateway';
import { createServer } from 'node:http';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connectHost, listenOn } from '../gateway/support.js';
import { localServer, managerOf } from '../search/support.js';
import { textOf } from '../support/index.js';

const toolIn = (source, name) => (args) =>
  source
    .getAllTools()
    .find((tool) => tool.name === name)
    .execute(args);

async function throughGateway(manager) {
  const gateway = createGateway(manager, { search: true });
  onTestFinished(() => gateway.close());
  const host = await connectHost('stateless', { url: await listenOn(createServer(gateway.handle)) });
  return (args) => host.call('list_mcp_servers', args);
}

describe.each([
  ['find_tools', 'server', (manager) => toolIn(new CodeMode(manager), 'find_tools')],
  ['list_mcp_servers', 'server_name', (manager) => toolIn(new ServerManager(manager), 'list_mcp_servers')],
  ['a gateway in search mode', 'server_name', throughGateway],
])('%s', (_, parameter, open) => {
  test.each([
    [1, 33],
    [1, 500],
    [100, 13],
  ])('leads to every name on %i servers with %i tools', async (serverCount, length) => {
    const servers = Array.from({ length: serverCount }, (_, server) =>
      localServer(
        `server${server}`,
        Array.from({ length }, (_, tool) => ({ name: `t${server}_${tool}` })),
      ),
    );
    const list = await open(await managerOf(servers));
    const overview = textOf(await list({}));
    expect(overview).toMatch(RegExp(`${parameter}"? to see all its tools`));
    const seen = new Set();
    for (const server of overview.match(/server\d+/g)) {
      for (let offset = 0; offset >= 0; ) {
        const page = textOf(await list({ [parameter]: server, ...(offset > 0 && { offset }) }));
        for (const name of page.match(/\bt\d+_\d+/g)) seen.add(name);
        offset = Number(/"offset": (\d+)/.exec(page)?.[1]);
      }
    }
    expect(seen.size).toBe(serverCount * length);
  });

  test('refuses an unknown server and a bad offset', async () => {
    const list = await open(await managerOf([localServer('one', [{ name: 'tool' }])]));
    expect(textOf(await list({ [parameter]: 'two' }))).toContain('NOT_FOUND');
    expect(textOf(await list({ [parameter]: 'one', offset: -1 }))).toContain('"offset" must be');
  });
});
