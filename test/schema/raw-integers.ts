import { startPuppet } from '../support/puppet.js';

/** Stands for an integer in what a puppet sends, which is written as bare digits. */
export const raw = (digits) => `raw:${digits}`;

/** A puppet that can send integers of any size. `lines` has the text of each message that it has received. */
export async function startRawPuppet(options) {
  const lines = [];
  class Sockets extends Set {
    add(socket) {
      const send = socket.send.bind(socket);
      socket.send = (json) => send(json.replaceAll(/"raw:([^"]+)"/g, '$1'));
      socket.on('message', (data) => lines.push(String(data)));
      return super.add(socket);
    }
  }
  return Object.assign(await startPuppet({ ...options, sockets: new Sockets() }), { lines });
}
