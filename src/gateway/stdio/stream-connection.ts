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

/** Writes a line for each message. The messages of one turn of the event loop share one write. */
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

/** One client on a pair of streams, with a JSON-RPC message on each line. */
export class StreamConnection implements ClientChannel {
  readonly closed: Promise<void>;
  readonly writer: LineWriter;
  readonly #lines = new LineSplitter({
    onLine: (line) => this.#receive(line),
    onTooLong: () => {
      this.session.logger.warn(
        `A client sent a message of over ${DEFAULT_LIMITS.maxMessageBytes} bytes, and was dropped.`,
      );
      this.session.close();
    },
  });
  #hasInputEnded = false;

  constructor(
    readonly session: ClientSession,
    readonly state: GatewayState,
    private readonly input: Readable,
    output: Writable,
  ) {
    this.writer = new LineWriter(output);
    session.writer = this.writer;
    session.onLoadChange = this.#regulate;
    this.closed = once(session.ended, 'abort').then(() => {
      input.off('data', this.#read).pause();
      return settledWithin(this.writer.flushed(), FLUSH_WAIT_MS);
    });
    input.on('data', this.#read).resume();
    finished(input, { writable: false }, () => this.#onInputEnd());
    finished(output.on('drain', this.#regulate).on('error', ignore), { readable: false }, () => session.close());
  }

  /** An overloaded client is normally paused. While it owes a response, reading must go on, so it is refused instead. */
  get refusesOverload(): boolean {
    return this.session.isAwaitingResponses;
  }

  readonly #read = (data: Buffer | string): void => {
    this.#lines.push(data);
    this.#regulate();
  };

  #receive(line: string): void {
    const value = readMessage(line);
    if (value instanceof UnreadableMessage) {
      this.session.debug(value);
      // A stray line gets no response, since the official clients report one with a null id as an error.
      if (value.id !== null) this.writer.send(errorResponse(value.id, value));
    } else if (Array.isArray(value)) for (const message of value) dispatch(message, line.length / value.length, this);
    else dispatch(value, line.length, this);
  }

  /** Pauses the input while the client is not reading or has too much open, and resumes it afterwards. */
  readonly #regulate = (): void => {
    const { session } = this;
    if (this.#hasInputEnded && session.isIdle) session.close();
    if (session.isClosed) return;
    if (this.writer.isCongested || (session.isOverloaded && !session.isAwaitingResponses)) this.input.pause();
    else if (this.input.isPaused()) this.input.resume();
  };

  #onInputEnd(): void {
    if (this.session.isClosed) return;
    this.#lines.end();
    this.#hasInputEnded = true;
    setTimeout(() => this.session.close(), LAST_RESPONSES_MS).unref();
    this.#regulate();
  }
}
