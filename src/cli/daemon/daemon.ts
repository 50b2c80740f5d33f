import { once } from 'node:events';
import { chmodSync, linkSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { dirname, join } from 'node:path';
import { createGateway } from '../../gateway/index.js';
import { createClientManager } from '../../index.js';
import { jsonOrNothing } from '../../support/json/json.js';
import { PACKAGE_INFO } from '../../support/mcp/package-info.js';
import { ignore } from '../../support/async/waiting.js';
import { type CommonOptions, type Invocation, UsageError } from '../terminal/invocation.js';
import { stateDirOf } from '../sources/own-files.js';
import { Sources } from '../sources/sources.js';
import { inodeOf, removeSocket } from './address.js';
import { KeptServers } from './kept-servers.js';
import {
  type CommandSettings,
  type DaemonStatus,
  failureOf,
  firstLine,
  type Greeting,
  type Outcome,
  thisBuild,
  writeLine,
} from './protocol.js';
import { ServedCommand } from './served-command.js';

/** What `up` sends to the process that it has started. Options may hold secrets, so they are not on its command line. */
export interface DaemonOrder {
  readonly options: CommonOptions;
  readonly path: string;
  readonly idleMs: number;
}

const CHECK_EVERY_MS = 1000;

/** The background process of `patchbay up`. It answers its order with an `Outcome` once it listens, or cannot. */
export async function runDaemon(invocation: Invocation): Promise<void> {
  if (!process.send) throw new UsageError('This is for "patchbay up" to run.');
  // Node holds a message until it has a listener.
  const [order] = (await once(process, 'message')) as [DaemonOrder];
  // `up` may have been interrupted, which is no reason to end.
  const answer = (outcome: Outcome): Promise<void> => new Promise((sent) => process.send?.(outcome, () => sent()));
  let daemon: Daemon;
  try {
    daemon = new Daemon(invocation, order);
    if (!(await daemon.start())) return await answer({ value: false });
  } catch (error) {
    return answer({ failure: failureOf(error) });
  }
  await answer({ value: true });
  await daemon.ended;
}

class Daemon {
  readonly ended: Promise<void>;
  readonly #invocation: Invocation;
  readonly #order: DaemonOrder;
  readonly #sources: Sources;
  readonly #servers: KeptServers;
  readonly #commands = new Set<ServedCommand>();
  readonly #build = thisBuild();
  /** Each command brings its own manager, so the gateway's has no server. */
  readonly #emptyManager = createClientManager();
  #end: () => void = ignore;
  #lastUsedAt = Date.now();

  constructor(invocation: Invocation, order: DaemonOrder) {
    this.#invocation = invocation;
    this.#order = order;
    this.#sources = new Sources(invocation, order.options);
    this.#servers = new KeptServers(this.#sources, stateDirOf(order.options));
    this.ended = new Promise((resolve) => (this.#end = resolve));
  }

  /** `false` if another daemon has the socket. */
  async start(): Promise<boolean> {
    const { path, idleMs } = this.#order;
    await this.#servers.follow();
    const inode = await this.#listen();
    if (inode === undefined) return false;
    const timer = setInterval(() => {
      const isIdle = this.#commands.size === 0 && Date.now() - this.#lastUsedAt >= idleMs;
      // Without its socket, no command could ever stop it.
      if (isIdle || inodeOf(path) !== inode) this.#end();
    }, CHECK_EVERY_MS);
    this.#invocation.defer(() => {
      clearInterval(timer);
      removeSocket(path, inode);
      return Promise.all([...[...this.#commands].map((command) => command.close()), this.#servers.close()]);
    });
    return true;
  }

  /** A link gives the socket its name only once it listens, and only if the name is free. */
  async #listen(): Promise<bigint | undefined> {
    const { path } = this.#order;
    const draft = join(dirname(path), `${process.pid}.new`);
    removeSocket(draft);
    const listener = createServer((socket) => void this.#accept(socket).catch(() => socket.destroy()));
    await once(listener.listen(draft), 'listening');
    listener.on('error', ignore);
    try {
      chmodSync(draft, 0o600);
      linkSync(draft, path);
      return inodeOf(draft);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'EEXIST') return undefined;
      throw error;
    } finally {
      removeSocket(draft);
    }
  }

  async #accept(socket: Socket): Promise<void> {
    socket.on('error', ignore);
    const greeting = jsonOrNothing((await firstLine(socket)) ?? '') as Greeting | undefined;
    writeLine(socket, this.#status());
    // The socket closes as this process exits, which is what `down` waits for.
    if (greeting?.request === 'stop') return this.#end();
    if (greeting?.request === 'use' && greeting.build === this.#build) return this.#serve(socket, greeting.settings);
    if (greeting?.request === 'stop-servers') await this.#servers.close(greeting.servers);
    socket.end();
  }

  async #serve(socket: Socket, settings: CommandSettings): Promise<void> {
    const command = new ServedCommand(socket, this.#servers, settings);
    const gateway = createGateway(this.#emptyManager, { tools: () => command });
    this.#commands.add(command);
    try {
      await gateway.serveStreams(socket, socket);
    } finally {
      await Promise.all([command.close(), gateway.close()]);
      this.#commands.delete(command);
      this.#lastUsedAt = Date.now();
    }
  }

  #status(): DaemonStatus {
    return {
      pid: process.pid,
      version: PACKAGE_INFO.version,
      build: this.#build,
      socket: this.#order.path,
      folder: process.cwd(),
      files: this.#sources.paths,
      idleSeconds: this.#order.idleMs / 1000,
      servers: this.#servers.statuses,
    };
  }
}
