// The clients under test, behind one interface. `load` imports the least that a user must, and gives `open`.
// `open(servers)` connects them all and lists their tools. Its `call` reaches the first server and gives the text.
// With the option `isStateless` the servers speak 2026-07-28, which ours finds out for itself.

import { openBare } from './bare-client.mjs';

const INFO = { name: 'bench', version: '1.0.0' };

/** One connection for each server, all made at once. */
const inParallel = (openOne) => async (servers, options) => {
  const connections = await Promise.all(Object.values(servers).map((config) => openOne(config, options)));
  return {
    toolCount: connections.reduce((sum, { toolCount }) => sum + toolCount, 0),
    call: connections[0].call,
    close: () => Promise.all(connections.map(({ close }) => close())),
  };
};

function officialSdk(Client, importStdio, importHttp) {
  return inParallel(async (config, { isStateless } = {}) => {
    const transport = config.url
      ? new (await importHttp()).StreamableHTTPClientTransport(new URL(config.url))
      : new (await importStdio()).StdioClientTransport(config);
    const client = new Client(INFO, isStateless ? { versionNegotiation: { mode: { pin: '2026-07-28' } } } : {});
    await client.connect(transport);
    return {
      toolCount: (await client.listTools()).tools.length,
      call: async (name, args) => (await client.callTool({ name, arguments: args })).content[0].text,
      close: () => client.close(),
    };
  });
}

export const importOurs = () => import('../../dist/src/index.js');

async function loadOurs() {
  const { createClientManager } = await importOurs();
  // Making a manager is part of what its import costs.
  await createClientManager().close();
  return async (servers, { lazy, isStateless: _isStateless, ...options } = {}) => {
    const counts = { calls: 0, confirmations: 0, events: 0 };
    const confirmation = { requestConfirmation: async () => ++counts.confirmations > 0 };
    // Copies of one server contest every name, and the default naming would print a warning for each.
    const naming = Object.keys(servers).length > 1 ? 'qualified' : 'first-wins';
    const manager = createClientManager({ confirmation, naming, ...options });
    manager.calls$.subscribe(() => counts.events++);
    for (const stream of [manager.tools$, manager.toolChanges$, manager.servers$]) stream.subscribe();
    await manager.initializeFromConfig(servers, 'strict', { lazy });
    return {
      manager,
      toolCount: Object.keys(await manager.getAllTools()).length,
      async call(name, args, provider = manager) {
        counts.calls++;
        return (await provider.executeTool(name, args)).content[0].text;
      },
      async close() {
        await manager.close();
        if (new Set(Object.values(counts)).size > 1) throw new Error(`Work was skipped: ${JSON.stringify(counts)}`);
      },
    };
  };
}

async function loadLangChain() {
  const { MCPAdapter } = await import('@langchain/mcp-adapters');
  return async (servers) => {
    // By default it would probe for the stateless era first, which the bare SDKs do not.
    const pinned = Object.entries(servers).map(([name, config]) => [name, { ...config, mode: 'legacy' }]);
    const adapter = new MCPAdapter({ servers: Object.fromEntries(pinned) });
    const tools = await adapter.listTools();
    const prefix = new RegExp(`^${Object.keys(servers)[0]}_+`);
    const byName = new Map(tools.map((tool) => [tool.name.replace(prefix, ''), tool]));
    return {
      toolCount: tools.length,
      call: (name, args) => byName.get(name).invoke(args),
      close: () => adapter.close(),
    };
  };
}

export const CLIENTS = {
  ours: { title: 'mcp-patchbay', load: loadOurs },
  sdk1: {
    title: 'SDK 1.x',
    load: async () =>
      officialSdk(
        (await import('@modelcontextprotocol/sdk/client/index.js')).Client,
        () => import('@modelcontextprotocol/sdk/client/stdio.js'),
        () => import('@modelcontextprotocol/sdk/client/streamableHttp.js'),
      ),
  },
  sdk2: {
    title: 'Client 2.x',
    load: async () =>
      officialSdk(
        (await import('@modelcontextprotocol/client')).Client,
        () => import('@modelcontextprotocol/client/stdio'),
        () => import('@modelcontextprotocol/client'),
      ),
  },
  langchain: { title: 'LangChain', load: loadLangChain },
  bare: { title: 'Bare loop', load: async () => inParallel(openBare) },
};
