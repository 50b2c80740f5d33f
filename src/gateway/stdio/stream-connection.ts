import { once } from 'node:events';
import { finished, type Readable, type Writable } from 'node:stream';
import { DEFAULT_LIMITS } from '../../contracts/limits.js';
import { LineSplitter } from '../../rpc/line-splitter.js';
import { errorResponse } from '../../rpc/rpc-error.js';
import { ignore, settledWithin } from '../../support/async/waiting.js';
import { dispatch, type ClientChannel } from '../eras/dispatch.js';
import type { GatewayState } from '../relay/gateway-state.js';
import type { ClientSession } from '../session/client-session.js';
import { ClientWriter } from '../session/client-writer.js';
import { readMessage, UnreadableMessage } from '../session/parsing.js';

/** How long the open requests may take after the input has ended. */
const LAST_RESPONSES_MS = 5000;
const FLUSH_WAIT_MS = 1000;

/** Writes one line for each message. Messages from one turn of the event loop are written together. */
class LineWriter extends ClientWriter {
  #batch = '';

  get isOpen(): boolean {
    return this.output.writable;
  }

  /** Resolves when everything has left this process. */
  flushed(): Promise<unknown> {
    this.#flush();
    return new Promise((resolve) => (this.isOpen ? this.output.write('', resolve) : resolve(undefined)));
  }

  protected write(json: string): void {
    if (this.#batch === '') process.nextTick(this.#flush);
    this.#batch += `${json}\n`;
    if (this.#batch.length > this.output.writableHighWaterMark) this.#flush();
  }

  readonly #flush = (): void => {
    const batch = this.#batch;
    this.#batch = '';
    if (batch !== '' && this.isOpen) this.output.write(batch);
  };
}

/** Serves one client on a pair of streams, with a JSON-RPC message on each line. Resolves when the session has ended. */
export async function serveConnection(
  session: ClientSession,
  state: GatewayState,
  input: Readable,
  output: Writable,
): Promise<void> {
  const writer = new LineWriter(output);
  const channel = { session, state, writer, canPause: true };
  const lines = new LineSplitter({
    onLine: (line) => receive(line, channel),
    onTooLong() {
      session.logger.warn(`A client sent a message of over ${DEFAULT_LIMITS.maxMessageBytes} bytes, and was dropped.`);
      session.close();
    },
  });
  let hasInputEnded = false;

  /** Pauses the input while the client is not reading or has too many open requests, and resumes it afterwards. */
  const regulate = (): void => {
    if (hasInputEnded && session.isIdle) session.close();
    if (session.isClosed) return;
    if (writer.isCongested || (session.isOverloaded && session.mayBePaused)) input.pause();
    else if (input.isPaused()) input.resume();
  };
  const read = (data: Buffer | string): void => {
    lines.push(data);
    regulate();
  };

  session.writer = writer;
  session.onLoadChange = regulate;
  input.on('data', read).resume();
  finished(input, { writable: false }, () => {
    if (session.isClosed) return;
    lines.end();
    hasInputEnded = true;
    setTimeout(() => session.close(), LAST_RESPONSES_MS).unref();
    regulate();
  });
  finished(output.on('drain', regulate).on('error', ignore), { readable: false }, () => session.close());

  await once(session.ended, 'abort');
  input.off('data', read).pause();
  await settledWithin(writer.flushed(), FLUSH_WAIT_MS);
}

function receive(line: string, channel: ClientChannel): void {
  const value = readMessage(line);
  if (value instanceof UnreadableMessage) {
    channel.session.debug(value);
    // A stray line gets no response, since the official clients report one with a null id as an error.
    if (value.id !== null) channel.writer.send(errorResponse(value.id, value));
  } else if (Array.isArray(value)) for (const message of value) dispatch(message, line.length / value.length, channel);
  else dispatch(value, line.length, channel);
}
