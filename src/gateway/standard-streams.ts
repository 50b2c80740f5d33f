import { finished, PassThrough } from 'node:stream';
import type { JSONRPCMessage } from '@modelcontextprotocol/server';
import { StdioServerTransport } from '@modelcontextprotocol/server/stdio';
import { DEFAULT_LIMITS } from '../contracts/limits.js';
import { isListen } from './changes.js';

/** It outlasts the wait for a slow server's start. */
const LAST_ANSWERS_MS = 5000;

/** The SDK's transport closes as soon as stdin ends. This one first answers the requests that were piped in. */
export class StandardStreams extends StdioServerTransport {
  readonly #unanswered = new Set<unknown>();
  #hasInputEnded = false;

  constructor() {
    const input = process.stdin.pipe(new PassThrough(), { end: false });
    super(input, process.stdout, { maxBufferSize: DEFAULT_LIMITS.maxMessageBytes });
    finished(process.stdin, { writable: false }, () => {
      setTimeout(() => void this.close(), LAST_ANSWERS_MS).unref();
      // A last line may lack its line feed.
      input.write('\n', () => {
        this.#hasInputEnded = true;
        this.#closeIfDone();
      });
    });
  }

  /** To be told of each request that arrives. A listen stream has no end to wait for. */
  expectAnswer(request: { id: unknown }): void {
    const { id } = request;
    if (!isListen(request)) this.#unanswered.add(id);
  }

  /** The request is answered or cancelled. */
  settle(id: unknown): void {
    this.#unanswered.delete(id);
    this.#closeIfDone();
  }

  override async send(message: JSONRPCMessage): Promise<void> {
    await super.send(message);
    if (!('method' in message)) this.settle(message.id);
  }

  #closeIfDone(): void {
    if (this.#hasInputEnded && this.#unanswered.size === 0) void this.close();
  }
}
