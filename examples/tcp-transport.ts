// A transport plugin for servers that speak newline-delimited JSON over TCP. Run it with `npx tsx`.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { fileURLToPath } from 'node:url';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { Container, inject, injectable } from 'inversify';
import { ClientManager, clientManagerModule, TOKENS } from 'mcp-patchbay';
import {
  type JSONRPCMessage,
  LineSplitter,
  NotDeliveredError,
  type PluginTransport,
  parseMessage,
  stringifyExactly,
  type TransportConfig,
  type TransportContext,
  type TransportPlugin,
} from 'mcp-patchbay/plugin';

// Gives `{ type: 'tcp', service }` its type, in configs and in `create`.
declare module 'mcp-patchbay' {
  interface TransportConfigs {
    tcp: { service: string };
  }
}

/** The application's own service, on which the plugin depends. */
@injectable()
export class ServiceDirectory {
  readonly ports = new Map<string, number>();
}

@injectable()
export class TcpTransportPlugin implements TransportPlugin<'tcp'> {
  readonly type = 'tcp';

  constructor(@inject(ServiceDirectory) private readonly directory: ServiceDirectory) {}

  // Called again for each reconnect, so a service that has moved is found.
  create({ service }: TransportConfig<'tcp'>, { logger, limits }: TransportContext): PluginTransport {
    const port = this.directory.ports.get(service);
    if (port === undefined) throw new Error(`The directory has no service "${service}".`);
    logger.debug(`Connecting to port ${port}.`);
    return new TcpTransport(port, limits.maxMessageBytes);
  }
}

class TcpTransport implements PluginTransport {
  onmessage?: (message: JSONRPCMessage) => void;
  onerror?: (error: Error) => void;
  onclose?: () => void;
  #socket: Socket | undefined;

  constructor(
    private readonly port: number,
    private readonly maxBytes: number,
  ) {}

  start(): Promise<void> {
    const socket = connect({ host: '127.0.0.1', port: this.port, noDelay: true });
    this.#socket = socket;
    // The host reports the last error before onclose as the reason for the close.
    socket.on('close', () => this.onclose?.());
    socket.on('error', (error) => this.onerror?.(error));
    const lines = new LineSplitter({
      maxBytes: this.maxBytes,
      // Unlike JSON.parse and JSON.stringify, parseMessage and stringifyExactly keep an integer past 2^53 exact.
      onLine: (line) => this.onmessage?.(parseMessage(line) as JSONRPCMessage),
      onTooLong: (error) => socket.destroy(error),
    });
    socket.on('data', (chunk: Buffer) => {
      try {
        lines.push(chunk);
      } catch (error) {
        socket.destroy(error as Error);
      }
    });
    return new Promise((resolve, reject) => {
      socket.on('connect', resolve).on('error', reject);
      socket.on('close', () => reject(new Error('The socket closed before it connected.')));
    });
  }

  async send(message: JSONRPCMessage): Promise<void> {
    const socket = this.#socket;
    // Nothing was written, so the host may safely send it again on a new connection.
    if (!socket?.writable) throw new NotDeliveredError('The socket is closed.');
    await new Promise<void>((resolve, reject) =>
      socket.write(`${stringifyExactly(message)}\n`, (error) => (error ? reject(error) : resolve())),
    );
  }

  async close(): Promise<void> {
    if (this.#socket && !this.#socket.closed) await once(this.#socket.destroy(), 'close');
  }
}

/** Something to talk to: an MCP server for each connection, on a free port. */
export async function startGreeter(): Promise<{ port: number; stop(): void }> {
  const sockets = new Set<Socket>();
  const listener = createServer((socket) => {
    sockets.add(socket.on('close', () => sockets.delete(socket)).on('error', () => socket.destroy()));
    const server = new McpServer({ name: 'greeter', version: '1.0.0' });
    server.registerTool('greet', {}, () => ({ content: [{ type: 'text', text: 'Hello over TCP' }] }));
    void server.connect(new StdioServerTransport(socket, socket));
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  const stop = (): void => {
    listener.close();
    for (const socket of sockets) socket.destroy();
  };
  return { port: (listener.address() as AddressInfo).port, stop };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const container = new Container();
  container.load(clientManagerModule({ confirmation: 'allow' }));
  container.bind(ServiceDirectory).toSelf().inSingletonScope();
  container.bind(TOKENS.Transport).to(TcpTransportPlugin);

  const greeter = await startGreeter();
  container.get(ServiceDirectory).ports.set('greeter', greeter.port);

  const manager = container.get(ClientManager);
  await manager.connectServer('greeter', { type: 'tcp', service: 'greeter' });
  console.log(JSON.stringify(await manager.executeTool('greet')));
  await manager.close();
  greeter.stop();
}
