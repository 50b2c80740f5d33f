import { once } from 'node:events';
import { finished, type Readable, type Writable } from 'node:stream';
import { DEFAULT_LIMITS } from '../../contracts/limits.js';
import { ignore, settledWithin } from '../../support/async/waiting.js';
import { isBusy, type ClientSession } from '../session/client-session.js';
import type { GatewayState } from '../relay/gateway-state.js';
import { errorResponse, readMessage, UnreadableMessage } from '../session/json-rpc.js';
import { ClientWriter } from '../session/client-writer.js';
import { receive } from '../eras/requests.js';

/** How long requests that were piped in may take after the input has ended. */
const LAST_ANSWERS_MS = 5000;
const FLUSH_WAIT_MS = 1000;
const LINE_FEED = 0x0a;

/** Writes a line for each message. Those of one turn of the event loop share a write. */
class LineWriter extends ClientWriter {
  readonly #output: Writable;
  #batch = '';

  constructor(output: Writable, onDrain: () => void) {
    super();
    this.#output = output;
    output.on('drain', () => {
      this.drained();
      onDrain();
    });
  }

  get isOpen(): boolean {
    return this.#output.writable;
  }

  /** Resolves when everything has left this process. */
  flushed(): Promise<unknown> {
    this.#flush();
    return new Promise((resolve) => (this.isOpen ? this.#output.write('', resolve) : resolve(undefined)));
  }

  protected get unsentBytes(): number {
    return this.#output.writableLength;
  }

  protected write(json: string): void {
    if (this.#batch === '') process.nextTick(this.#flush);
    this.#batch += `${json}\n`;
    if (this.#batch.length > this.#output.writableHighWaterMark) this.#flush();
  }

  readonly #flush = (): void => {
    const batch = this.#batch;
    this.#batch = '';
    if (batch !== '' && this.isOpen) this.#output.write(batch);
  };
}

/** One client on a pair of streams, with a JSON-RPC message on each line. */
export class StreamConnection {
  readonly closed: Promise<void>;
  readonly #session: ClientSession;
  readonly #state: GatewayState;
  readonly #input: Readable;
  readonly #writer: LineWriter;
  /** The start of a line whose end has not come yet. */
  #partial: Buffer[] = [];
  #partialBytes = 0;
  #hasInputEnded = false;

  constructor(session: ClientSession, state: GatewayState, input: Readable, output: Writable) {
    this.#session = session;
    this.#state = state;
    this.#input = input;
    this.#writer = new LineWriter(output, this.#regulate);
    session.writer = this.#writer;
    session.onLoadChange = this.#regulate;
    this.closed = once(session.ended, 'abort').then(() => {
      input.off('data', this.#read).pause();
      return settledWithin(this.#writer.flushed(), FLUSH_WAIT_MS);
    });
    input.on('data', this.#read).resume();
    finished(input, { writable: false }, () => this.#finish());
    finished(output.on('error', ignore), { readable: false }, () => session.close());
  }

  readonly #read = (data: Buffer | string): void => {
    const chunk = typeof data === 'string' ? Buffer.from(data) : data;
    const end = chunk.lastIndexOf(LINE_FEED) + 1;
    if (end > 0) this.#receiveLines(chunk.subarray(0, end));
    if (end < chunk.length) this.#partial.push(chunk.subarray(end));
    this.#partialBytes += chunk.length - end;
    if (this.#partialBytes <= DEFAULT_LIMITS.maxMessageBytes) return this.#regulate();
    this.#state.logger.warn(
      `A client sent a message of over ${DEFAULT_LIMITS.maxMessageBytes} bytes, and was dropped.`,
    );
    this.#partial = [];
    this.#session.close();
  };

  #receiveLines(rest: Buffer): void {
    const text = (this.#partial.length > 0 ? Buffer.concat([...this.#partial, rest]) : rest).toString();
    this.#partial = [];
    this.#partialBytes = 0;
    for (const line of text.split('\n')) {
      // `trim` takes away a byte order mark too.
      const json = line.trim();
      if (json !== '') this.#receiveLine(json);
    }
  }

  #receiveLine(json: string): void {
    const value = readMessage(json);
    if (value instanceof UnreadableMessage) {
      this.#state.note(value);
      // A stray line gets no answer: the official clients would report one whose id is null as an error.
      if (value.id !== null) this.#writer.send(errorResponse(value.id, value));
      return;
    }
    const messages: unknown[] = Array.isArray(value) ? value : [value];
    // What has been read is served, unless reading had to go on past the limit.
    const mayRefuse = this.#session.isAwaitingAnswers;
    for (const message of messages) {
      const arrival = { writer: this.#writer, bytes: json.length / messages.length, mayRefuse };
      receive(this.#session, this.#state, message, arrival);
    }
  }

  /** Stops reading from a client that does not read, or has too much open, unless its answers are needed to go on. */
  readonly #regulate = (): void => {
    const session = this.#session;
    if (this.#hasInputEnded && session.load.requests === 0) session.close();
    if (session.isClosed) return;
    const mustWait = this.#writer.isCongested || (isBusy(session.load) && !session.isAwaitingAnswers);
    if (mustWait) this.#input.pause();
    else if (this.#input.isPaused()) this.#input.resume();
  };

  #finish(): void {
    if (this.#session.isClosed) return;
    // A last line may lack its line feed.
    this.#receiveLines(Buffer.alloc(0));
    this.#hasInputEnded = true;
    setTimeout(() => this.#session.close(), LAST_ANSWERS_MS).unref();
    this.#regulate();
  }
}
