// A process that holds nothing but a gateway, so that its CPU time and heap are the gateway's own. See `CappedGateway`.
import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { type AddressInfo, createServer, type Server } from 'node:net';
import { setImmediate } from 'node:timers/promises';
import { createClientManager } from 'mcp-patchbay';
import { createGateway, type Gateway, gatewayHandlers } from 'mcp-patchbay/gateway';
import { createLogger } from 'winston';
import { longestBlockOf } from '../support/blocks.js';

export type Command =
  | { readonly kind: 'open'; readonly servers: Record<string, string>; readonly search: boolean }
  | { readonly kind: 'close' }
  /** Faults that show whether the caps work. */
  | { readonly kind: 'spin' | 'hoard' };

export interface Ports {
  readonly http: number;
  readonly streams: number;
}

export interface Usage {
  readonly longestBlockMs: number;
  /** After the gateway and its manager are closed and garbage is collected. */
  readonly heapMb: number;
}

const logger = createLogger({ silent: true });
/** `close` gives the longest block. */
let current: { gateway: Gateway; close: () => Promise<number> } | undefined;

async function open(urls: Record<string, string>, search: boolean): Promise<object> {
  const ended = new AbortController();
  const longestBlock = longestBlockOf(() => once(ended.signal, 'abort'));
  const manager = createClientManager({ ...gatewayHandlers, confirmation: 'allow', logger });
  const gateway = createGateway(manager, { search });
  const close = async (): Promise<number> => {
    await gateway.close();
    await manager.close();
    ended.abort();
    return longestBlock;
  };
  current = { gateway, close };
  const connections = Object.entries(urls).map(([name, url]) =>
    manager.connectServer(name, { type: 'websocket', url }),
  );
  await Promise.allSettled(connections);
  return {};
}

async function closeCurrent(): Promise<Usage> {
  const longestBlockMs = (await current?.close()) ?? 0;
  current = undefined;
  await setImmediate();
  gc?.();
  return { longestBlockMs, heapMb: process.memoryUsage().heapUsed / 2 ** 20 };
}

async function obey(command: Command): Promise<object> {
  if (command.kind === 'open') return open(command.servers, command.search);
  if (command.kind === 'close') return closeCurrent();
  for (const hoard: number[][] = []; ; ) if (command.kind === 'hoard') hoard.push(Array<number>(100_000).fill(0));
}

async function portOf(server: Server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

const ports: Ports = {
  http: await portOf(createHttpServer((request, response) => void current?.gateway.handle(request, response))),
  streams: await portOf(
    createServer((socket) => void current?.gateway.serveStreams(socket, socket).finally(() => socket.destroy())),
  ),
};
process.on('message', (command: Command) => void obey(command).then((reply) => process.send?.(reply)));
process.on('disconnect', () => process.exit());
process.send?.(ports);
