import { Socket } from 'node:net';
import { dirname } from 'node:path';
import { PatchbayError } from '../../contracts/errors.js';
import { isRecord } from '../../support/json/json.js';
import { platform } from '../../support/platform/index.js';
import { terminal } from '../terminal/terminal.js';
import { assertPrivate, inodeOf, removeSocket } from './address.js';
import { type DaemonStatus, firstMessage, type Greeting, thisBuild, writeLine } from './protocol.js';

const GREETING_WAIT_MS = 10_000;
/** Longer than a manager waits for a server that does not close. */
const STOP_WAIT_MS = 30_000;

interface DaemonContact {
  readonly socket: Socket;
  readonly status: DaemonStatus;
}

/** The daemon's socket accepts the connection but nothing answers, as when the process is suspended. */
export class SilentDaemonError extends PatchbayError {
  constructor() {
    super('TIMEOUT', '"patchbay up" does not answer. End it with "patchbay down".');
  }
}

/** Greets the daemon at `path`, if one runs. The socket of one that was killed is removed. */
export async function greet(path: string, greeting: Greeting): Promise<DaemonContact | undefined> {
  const inode = inodeOf(path);
  if (inode === undefined) return undefined;
  assertPrivate(dirname(path));
  let failure: NodeJS.ErrnoException | undefined;
  const socket = new Socket().on('error', (error) => (failure = error));
  socket.setTimeout(GREETING_WAIT_MS, () => socket.destroy(new SilentDaemonError()));
  const status = await platform.sockets.connect(socket, path).then(
    () => {
      writeLine(socket, greeting);
      return firstMessage(socket);
    },
    (error: NodeJS.ErrnoException) => void (failure = error),
  );
  socket.setTimeout(0);
  if (isRecord(status)) return { socket, status: status as unknown as DaemonStatus };
  socket.destroy();
  if (failure?.code === 'ECONNREFUSED' || failure?.code === 'ENOTSOCK') {
    // A daemon that exits in good order removes its socket first.
    if (inodeOf(path) === inode)
      terminal.warn('An earlier "patchbay up" was killed, and its servers have ended with it.');
    removeSocket(path, inode);
  } else if (failure && !['ENOENT', 'ECONNRESET', 'EPIPE'].includes(failure.code ?? '')) {
    // ENOENT, ECONNRESET and EPIPE only mean that the daemon has just exited. Any other code is a real failure.
    throw failure;
  }
  return undefined;
}

/** Like `greet`, but a daemon of another version is stopped, since its operations may differ. */
export async function greetSameBuild(path: string, greeting: Greeting): Promise<DaemonContact | undefined> {
  const contact = await greet(path, greeting);
  if (!contact || contact.status.build === thisBuild()) return contact;
  contact.socket.destroy();
  await stop(path);
  terminal.warn(`"patchbay up" was started by another version or build (${contact.status.version}), and was ended.`);
  return undefined;
}

/** Ends these servers, or else the daemon and all its servers, and waits for that. `false` if no daemon was running. */
export async function stop(path: string, servers?: string[]): Promise<boolean> {
  const contact = await greet(path, servers ? { request: 'stop-servers', servers } : { request: 'stop' });
  if (!contact || contact.socket.closed) return contact !== undefined;
  const { socket, status } = contact;
  return new Promise((resolve, reject) => {
    socket.removeAllListeners('timeout').once('close', () => resolve(true));
    socket.setTimeout(STOP_WAIT_MS, () =>
      reject(new PatchbayError('TIMEOUT', `"patchbay up" has not ended yet. Its process id is ${status.pid}.`)),
    );
  });
}
