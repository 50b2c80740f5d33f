import { once } from 'node:events';
import { finished, type Readable, type Writable } from 'node:stream';
import { DEFAULT_LIMITS } from '../../contracts/limits.js';
import { LineSplitter } from '../../rpc/line-splitter.js';
import { errorResponse } from '../../rpc/rpc-error.js';
import { ignore, settledWithin } from '../../support/async/waiting.js';
import { OVERHEAD_BYTES } from '../../support/budget/hold.js';
import { weigh } from '../../support/budget/weigh.js';
import { Intake } from '../eras/intake.js';
import type { GatewayState } from '../relay/gateway-state.js';
import type { ClientSession } from '../session/client-session.js';
import { ClientWriter } from '../session/client-writer.js';
import { REFUSED, readMessage, UnreadableMessage } from '../session/parsing.js';

/** How long the open requests may take after the input has ended. */
const LAST_RESPONSES_MS = 5000;
/** So that the client works on the first responses while the gateway prepares the rest. */
const MAX_BATCH_LINES = 8;
/** A shorter line holds so little that the overhead of its request covers it. */
const MIN_WEIGHED_LENGTH = 512;
const RETRY_MS = 100;
const FLUSH_WAIT_MS = 1000;
/** A line is read up to this size whatever the budget says, so that it can be refused with its id. */
const MAX_UNCOUNTED_LINE_BYTES = 1024 * 1024;

/** Writes one line for each message. A few messages from one turn of the event loop are written together. */
class LineWriter extends ClientWriter {
  #batch = '';
  #lines = 0;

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
    if (++this.#lines >= MAX_BATCH_LINES || this.#batch.length > this.output.writableHighWaterMark) this.#flush();
  }

  readonly #flush = (): void => {
    const batch = this.#batch;
    this.#batch = '';
    this.#lines = 0;
    if (batch === '' || !this.isOpen) return;
    this.output.write(batch);
    this.countUnread();
  };
}

/** Serves one client on a pair of streams, with a JSON-RPC message on each line. Resolves when the session has ended. */
export async function serveConnection(
  session: ClientSession,
  state: GatewayState,
  { input, output, maxValues }: { input: Readable; output: Writable; maxValues: number },
): Promise<void> {
  const { budget } = session;
  const connection = budget.hold().set('clientSockets', 1);
  const writer = new LineWriter(output, budget);
  let hasInputEnded = false;
  let retry: NodeJS.Timeout | undefined;

  /** Only the client's own open requests are sure to end and make room. Without any, a request is refused. */
  const awaitsRoom = (): boolean =>
    !session.isIdle &&
    session.mayBePaused &&
    !(budget.hasRoom('requests', 1) && budget.hasRoom('bytes', OVERHEAD_BYTES));
  const intake = new Intake(
    { session, state, writer },
    { mustWait: () => writer.isCongested || awaitsRoom(), onDrained: () => regulate() },
  );
  const drop = (reason: string): void => {
    session.logger.warn(`A client was dropped. ${reason}`);
    session.close();
  };
  const lines = new LineSplitter({
    onLine: (line) => receive(readMessage(line, maxValues), line.length, session, intake),
    onTooLong: () => drop(`It sent a message of over ${DEFAULT_LIMITS.maxMessageBytes} bytes.`),
  });

  /** Pauses the input while the client is not reading or its messages wait for room, and resumes it afterwards. */
  const regulate = (): void => {
    if (hasInputEnded && session.isIdle && intake.isEmpty) session.close();
    if (session.isClosed) return;
    const lacksRoom = lines.pendingBytes > MAX_UNCOUNTED_LINE_BYTES && !budget.hasRoom('bytes', 0);
    if (lacksRoom && !awaitsRoom()) drop(budget.refusal('bytes', 0).message);
    else if (lacksRoom || writer.isCongested || !intake.isEmpty) input.pause();
    else if (input.isPaused()) input.resume();
    // The tenant's other clients may make room too, and nothing tells this one.
    if (input.isPaused() && !writer.isCongested)
      retry ??= setTimeout(() => ((retry = undefined), proceed()), RETRY_MS).unref();
  };
  const proceed = (): void => {
    intake.resume();
    regulate();
  };
  const read = (data: Buffer | string): void => {
    lines.push(data);
    connection.force('bytes', lines.pendingBytes);
    proceed();
  };

  session.writer = writer;
  session.onLoadChange = proceed;
  input.on('data', read).resume();
  finished(input, { writable: false }, () => {
    if (session.isClosed) return;
    lines.end();
    hasInputEnded = true;
    setTimeout(() => session.close(), LAST_RESPONSES_MS).unref();
    proceed();
  });
  finished(output.on('drain', proceed).on('error', ignore), { readable: false }, () => session.close());

  if (!session.isClosed) await once(session.ended, 'abort');
  input.off('data', read).pause();
  intake.resume();
  await settledWithin(writer.flushed(), FLUSH_WAIT_MS);
  writer.release();
  connection.release();
}

function receive(value: unknown, length: number, session: ClientSession, intake: Intake): void {
  if (value instanceof UnreadableMessage) {
    session.debug(value);
    // A stray line gets no response, since the official clients report one with a null id as an error.
    if (value.id !== null || value.code === REFUSED) session.writer?.send(errorResponse(value.id, value));
    return;
  }
  const bytes = length < MIN_WEIGHED_LENGTH ? 0 : weigh(value);
  // It is in memory already. If there is no room for it, its requests wait or are refused.
  const hold = bytes > OVERHEAD_BYTES ? session.budget.hold().force('bytes', bytes) : undefined;
  intake.add(value, hold);
  hold?.release();
}
