import { once } from 'node:events';
import type { Socket } from 'node:net';
import { messageOf } from '../../contracts/errors.js';
import { ClientWriter } from '../../gateway/session/client-writer.js';

/** Writes JSON lines, and bounds what is buffered for an end that does not read, such as a suspended command. */
export class SocketWriter extends ClientWriter<Socket> {
  get isOpen(): boolean {
    return this.output.writable;
  }

  /** A notification that cannot be serialised is replaced by a warning. */
  override send(message: object): void {
    try {
      super.send(message);
    } catch (error) {
      if ('id' in message) throw error;
      const params = { level: 'warn', message: `A notification could not be sent: ${messageOf(error)}.` };
      super.send({ jsonrpc: '2.0', method: 'log', params });
    }
  }

  /** Resolves when the other end has read what was written. */
  async drained(signal?: AbortSignal): Promise<void> {
    await once(this.output, 'drain', { signal });
  }

  protected write(json: string): void {
    this.output.write(`${json}\n`);
  }
}
