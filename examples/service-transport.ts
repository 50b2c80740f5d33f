// A plugin that extends the HTTP transport, so that a config names a service in place of a URL. Run it with `npx tsx`.
// It keeps all that `http` has: both protocol eras, the fallback to SSE, the catalogue cache, OAuth and `login()`.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler, McpServer } from '@modelcontextprotocol/server';
import { createClientManager, HttpTransportPlugin, type TransportConfig, type TransportContext } from 'mcp-patchbay';
import { textOf } from './helpers.js';

declare module 'mcp-patchbay' {
  interface TransportConfigs {
    service: Omit<TransportConfigs['http'], 'url'> & { service: string };
  }
}

/** Stands in for a service registry. */
const urls = new Map<string, string>();

class ServiceTransportPlugin extends HttpTransportPlugin {
  override readonly type = 'service';

  override checkConfig({ service }: TransportConfig<'service'>): string | undefined {
    return urls.has(service) ? undefined : 'needs "service" to be the name of a registered service';
  }

  // Called again for each reconnect, so a service that has moved is found.
  override create(config: TransportConfig<'service'>, context: TransportContext) {
    return super.create({ ...config, url: urls.get(config.service) }, context);
  }
}

/** Starts a server on a free port, registers it, and gives the way to stop it. */
async function startGreeter(greeting: string): Promise<() => void> {
  const handler = toNodeHandler(
    createMcpHandler(() => {
      const server = new McpServer({ name: 'greeter', version: '1.0.0' });
      server.registerTool('greet', {}, () => ({ content: [{ type: 'text', text: greeting }] }));
      return server;
    }),
  );
  const listener = createServer((request, response) => void handler(request, response));
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  urls.set('greeter', `http://127.0.0.1:${(listener.address() as AddressInfo).port}/mcp`);
  return () => listener.close().closeAllConnections();
}

const stopFirst = await startGreeter('Hello from the first port');
const manager = createClientManager({ confirmation: 'allow', transports: [new ServiceTransportPlugin()] });
await manager.connectServer('greeter', { type: 'service', service: 'greeter' });
assert.equal(manager.getClient('greeter')?.protocolVersion, '2026-07-28');
console.log(textOf(await manager.executeTool('greet')));

const stopSecond = await startGreeter('Hello from the second port');
stopFirst();
console.log(textOf(await manager.executeTool('greet')));

await manager.close();
stopSecond();
