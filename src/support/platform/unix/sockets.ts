import { once } from 'node:events';
import { chmodSync, lstatSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { ignore } from '../../async/waiting.js';
import type { LocalSockets } from '../platform.js';

/** The limit on macOS; Linux allows four more bytes. A longer path may be truncated without an error. */
const MAX_SOCKET_PATH_BYTES = 103;

/** Unix sockets, which only those who can enter their folder can reach. */
export const sockets: LocalSockets = {
  // Not `TMPDIR`, which differs between a terminal and an agent.
  folder(stateDir, id, nameBytes) {
    const folder = join(stateDir, 'up');
    const fits = Buffer.byteLength(`${folder}/`) + nameBytes <= MAX_SOCKET_PATH_BYTES;
    return fits ? folder : `/tmp/patchbay-${process.getuid?.()}-${id}`;
  },
  isPrivateFolder(folder) {
    const found = lstatSync(folder);
    return found.isDirectory() && found.uid === process.getuid?.() && (found.mode & 0o077) === 0;
  },
  async listen(path, onConnection) {
    const listener = createServer(onConnection);
    await once(listener.listen(path), 'listening');
    listener.on('error', ignore);
    chmodSync(path, 0o600);
    return undefined;
  },
  async connect(socket, path) {
    await once(socket.connect(path), 'connect');
  },
};
