import { once } from 'node:events';
import { chmodSync, linkSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { dirname, join } from 'node:path';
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
  firstMessage,
  type Greeting,
  type SerializedError,
  serializeError,
  thisBuild,
  writeLine,
} from './protocol.js';
import { ServedCommand } from './served-command.js';

/** What `up` sends to the process that it has started. Options may hold secrets, so they are not on its command line. */
export interface DaemonOptions {
  readonly sources: CommonOptions;
  readonly path: string;
  readonly idleMs: number;
}

/** The daemon's reply. `isStarted` is false if another daemon has the socket. */
export type StartReport = { isStarted: boolean } | { error: SerializedError };

const CHECK_EVERY_MS = 1000;

/** The background process of `patchbay up`. It sends a `StartReport` once it listens or has failed to. */
export async function runDaemon(invocation: Invocation): Promise<void> {
  if (!process.send) throw new UsageError('This is for "patchbay up" to run.');
  // Node holds a message until it has a listener.
  const [options] = (await once(process, 'message')) as [DaemonOptions];
  // A failed send is ignored: `up` may have been interrupted, and the daemon should still run.
  const answer = (report: StartReport): Promise<void> => new Promise((sent) => process.send?.(report, () => sent()));
  let daemon: Daemon;
  try {
    daemon = new Daemon(invocation, options);
    if (!(await daemon.start())) return await answer({ isStarted: false });
  } catch (error) {
    return answer({ error: serializeError(error) });
  }
  await answer({ isStarted: true });
  await daemon.ended;
}

class Daemon {
  readonly ended: Promise<void>;
  readonly #invocation: Invocation;
  readonly #options: DaemonOptions;
  readonly #sources: Sources;
  readonly #servers: KeptServers;
  readonly #commands = new Set<ServedCommand>();
  readonly #build = thisBuild();
  #end: () => void = ignore;
  #lastUsedAt = Date.now();

  constructor(invocation: Invocation, options: DaemonOptions) {
    this.#invocation = invocation;
    this.#options = options;
    this.#sources = new Sources(invocation, options.sources);
    this.#servers = new KeptServers(this.#sources, stateDirOf(options.sources));
    this.ended = new Promise((resolve) => (this.#end = resolve));
  }

  /** `false` if another daemon has the socket. */
  async start(): Promise<boolean> {
    const { path, idleMs } = this.#options;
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

  /** Listens on a temporary path and then links it, so that the real path appears atomically, and only if it is free. */
  async #listen(): Promise<bigint | undefined> {
    const { path } = this.#options;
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
    const greeting = (await firstMessage(socket)) as Greeting | undefined;
    writeLine(socket, this.#status());
    // The socket closes as this process exits, which is what `down` waits for.
    if (greeting?.request === 'stop') return this.#end();
    if (greeting?.request === 'use' && greeting.build === this.#build) return this.#serve(socket, greeting.settings);
    if (greeting?.request === 'stop-servers') await this.#servers.close(greeting.servers);
    socket.end();
  }

  async #serve(socket: Socket, settings: CommandSettings): Promise<void> {
    if (socket.destroyed) return;
    const command = new ServedCommand(socket, this.#servers, settings);
    this.#commands.add(command);
    await new Promise((closed) => socket.once('close', closed));
    await command.close();
    this.#commands.delete(command);
    this.#lastUsedAt = Date.now();
  }

  #status(): DaemonStatus {
    return {
      pid: process.pid,
      version: PACKAGE_INFO.version,
      build: this.#build,
      socket: this.#options.path,
      folder: process.cwd(),
      files: this.#sources.paths,
      idleSeconds: this.#options.idleMs / 1000,
      servers: this.#servers.statuses,
    };
  }
}
