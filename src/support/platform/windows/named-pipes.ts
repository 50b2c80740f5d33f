import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { lstatSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { ignore } from '../../async/waiting.js';
import { isString, jsonOrNothing } from '../../json/json.js';
import type { LocalSockets } from '../platform.js';
import { localAppData } from './folders.js';

/** What a listener's file holds. Later versions must still read it, so that they can stop this one. */
interface PipeRecord {
  readonly version: 1;
  readonly pipe: string;
  readonly callerKey: string;
  readonly listenerKey: string;
}

const MAX_KEY_WAIT_MS = 10_000;

const randomHex = (bytes: number): string => randomBytes(bytes).toString('hex');

/**
 * Node cannot set a pipe's access list. Every user can list the pipes' names, open one to read, and take a name that
 * has become free. So each end first shows a key from the listener's file, and nothing else is sent until both have.
 * The caller goes first: a stranger can have the name only once the listener is gone, and then its keys open nothing.
 */
export const namedPipes: LocalSockets = {
  // Not in the state folder, which may be one that others can read. Windows closes this one to other users.
  folder: (_, id) => join(localAppData(), 'patchbay', 'up', id),
  isPrivateFolder: (folder) => lstatSync(folder).isDirectory(),

  async listen(path, onConnection) {
    const pipe = `\\\\.\\pipe\\patchbay-${randomHex(16)}`;
    const record: PipeRecord = { version: 1, pipe, callerKey: randomHex(32), listenerKey: randomHex(32) };
    const listener = createServer((socket) => {
      const timer = setTimeout(() => socket.destroy(), MAX_KEY_WAIT_MS);
      void receivesKey(socket.on('error', ignore), record.callerKey).then((isCaller) => {
        clearTimeout(timer);
        if (!isCaller) return void socket.destroy();
        socket.write(record.listenerKey);
        onConnection(socket);
      });
    });
    await once(listener.listen(pipe), 'listening');
    listener.on('error', ignore);
    writeFileSync(path, JSON.stringify(record), { flag: 'wx' });
    return pipe;
  },

  async connect(socket, path) {
    const { pipe, callerKey, listenerKey } = (jsonOrNothing(readFileSync(path, 'utf8')) ?? {}) as Partial<PipeRecord>;
    if (isString(pipe) && isString(callerKey) && isString(listenerKey)) {
      socket.connect(pipe).write(callerKey);
      if (await receivesKey(socket, listenerKey)) return;
    }
    const error: NodeJS.ErrnoException | null = socket.errored;
    if (error?.code === 'EPERM') {
      throw new Error('"patchbay up" was started as administrator. Run "patchbay down" in such a terminal.');
    }
    // A pipe that is gone, or that is now someone else's, is like a Unix socket on which nothing listens.
    if (error && !['ENOENT', 'EPIPE', 'EOF', 'ECONNRESET'].includes(error.code ?? '')) throw error;
    throw Object.assign(new Error(`Nothing listens at ${path}.`), { code: 'ECONNREFUSED' });
  },
};

/** Whether the first bytes to arrive are exactly `key`. */
function receivesKey(socket: Socket, key: string): Promise<boolean> {
  const expected = Buffer.from(key);
  let received = Buffer.alloc(0);
  return new Promise((resolve) => {
    const onData = (chunk: Buffer): void => {
      received = Buffer.concat([received, chunk]);
      if (received.length < expected.length) return;
      socket.off('data', onData);
      resolve(received.length === expected.length && timingSafeEqual(received, expected));
    };
    socket.on('data', onData).once('close', () => resolve(false));
  });
}
