import { once } from 'node:events';
import { linkSync } from 'node:fs';
import type { Socket } from 'node:net';
import { dirname, join } from 'node:path';
import { ignore } from '../../support/async/waiting.js';
import { PACKAGE_INFO } from '../../support/mcp/package-info.js';
import { platform } from '../../support/platform/index.js';
import { stateDirOf } from '../sources/own-files.js';
import { Sources } from '../sources/sources.js';
import { type CommonOptions, invocation, UsageError } from '../terminal/invocation.js';
import { inodeOf, removeSocket } from './address.js';
import { KeptServers } from './kept-servers.js';
import {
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
export async function runDaemon(): Promise<void> {
  if (!process.send) throw new UsageError('This is for "patchbay up" to run.');
  // Node holds a message until it has a listener.
  const [options] = (await once(process, 'message')) as [DaemonOptions];
  // A failed send is ignored: `up` may have been interrupted, and the daemon should still run.
  const send = (report: StartReport): Promise<void> => new Promise((sent) => process.send?.(report, () => sent()));
  await new Promise<void>((end) => {
    startDaemon(options, end).then(
      (isStarted) => send({ isStarted }).then(isStarted ? ignore : end),
      (error: unknown) => send({ error: serializeError(error) }).then(end),
    );
  });
}

/** Resolves to `false` if another daemon has the socket. It calls `end` when the process should exit. */
async function startDaemon(options: DaemonOptions, end: () => void): Promise<boolean> {
  const { path, idleMs } = options;
  const sources = new Sources(options.sources);
  const servers = new KeptServers(sources, stateDirOf(options.sources));
  const commands = new Set<ServedCommand>();
  const identity = { pid: process.pid, version: PACKAGE_INFO.version, build: thisBuild(), socket: path };
  const settings = { folder: process.cwd(), files: sources.paths, idleSeconds: idleMs / 1000 };
  let lastUsedAt = Date.now();

  const accept = async (socket: Socket): Promise<void> => {
    const greeting = (await firstMessage(socket)) as Greeting | undefined;
    writeLine(socket, { ...identity, ...settings, servers: servers.statuses } satisfies DaemonStatus);
    // The socket closes as this process exits, which is what `down` waits for.
    if (greeting?.request === 'stop') return end();
    if (greeting?.request === 'stop-servers') await servers.close(greeting.servers);
    if (greeting?.request !== 'use' || greeting.build !== identity.build || socket.destroyed) return void socket.end();
    const command = new ServedCommand(socket, servers, greeting.settings);
    commands.add(command);
    await new Promise((closed) => socket.once('close', closed));
    await command.close();
    commands.delete(command);
    lastUsedAt = Date.now();
  };

  await servers.follow();
  const listener = await listen(
    path,
    (socket) => void accept(socket.on('error', ignore)).catch(() => socket.destroy()),
  );
  if (!listener) return false;
  const { inode, address = path } = listener;
  identity.socket = address;
  const timer = setInterval(() => {
    const isIdle = commands.size === 0 && Date.now() - lastUsedAt >= idleMs;
    // Without its socket, no command could ever stop the daemon.
    if (isIdle || inodeOf(path) !== inode) end();
  }, CHECK_EVERY_MS);
  invocation.defer(() => {
    clearInterval(timer);
    removeSocket(path, inode);
    return Promise.all([...[...commands].map((command) => command.close()), servers.close()]);
  });
  return true;
}

/**
 * Resolves to `undefined` if `path` is in use. It listens on a temporary path and then links
 * that, so that `path` appears atomically and never replaces another daemon's socket.
 */
async function listen(
  path: string,
  onConnection: (socket: Socket) => void,
): Promise<{ inode?: bigint; address?: string } | undefined> {
  const draft = join(dirname(path), `${process.pid}.new`);
  removeSocket(draft);
  try {
    const address = await platform.sockets.listen(draft, onConnection);
    linkSync(draft, path);
    return { inode: inodeOf(draft), address };
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EEXIST') return undefined;
    throw error;
  } finally {
    removeSocket(draft);
  }
}
