import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Fields } from '../../rpc/messages.js';
import type { TenantBudget } from '../../support/budget/budget.js';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { isRecord } from '../../support/json/json.js';
import { ClientWriter } from '../session/client-writer.js';

/** Proxies and clients give up on a response that stays silent. */
const KEEP_ALIVE_MS = 15_000;

const EVENT_STREAM_HEADERS = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-cache, no-transform',
  'x-accel-buffering': 'no',
};

/** One HTTP response: plain JSON if its only message is the JSON-RPC response, and otherwise an event stream. */
export class ResponseWriter extends ClientWriter<ServerResponse> {
  /** Without `statusOf`, the response is an event stream from the start. */
  constructor(
    response: ServerResponse,
    budget: TenantBudget,
    private readonly statusOf?: (answer: Fields) => number,
  ) {
    super(response, budget);
    if (!this.isOpen) {
      this.release();
      return;
    }
    const keepAlive = setInterval(() => this.isCongested || this.#writeEvent(':\n\n'), KEEP_ALIVE_MS).unref();
    response.once('close', () => {
      clearInterval(keepAlive);
      this.release();
    });
    if (!statusOf) this.#writeEvent(':\n\n');
  }

  get isOpen(): boolean {
    return !this.output.writableEnded && !this.output.destroyed;
  }

  override send(message: object): void {
    const isLoneAnswer = isRecord(message) && message.method === undefined && !this.output.headersSent;
    if (!isLoneAnswer || !this.statusOf || !this.isOpen) return super.send(message);
    sendJson(this.output, this.statusOf(message), message);
    this.countUnread();
  }

  end(): void {
    if (!this.isOpen) return;
    if (!this.output.headersSent) this.output.writeHead(200, EVENT_STREAM_HEADERS);
    this.output.end();
  }

  protected write(json: string): void {
    this.#writeEvent(`event: message\ndata: ${json}\n\n`);
  }

  #writeEvent(text: string): void {
    if (!this.isOpen) return;
    if (!this.output.headersSent) this.output.writeHead(200, EVENT_STREAM_HEADERS);
    this.output.write(text);
  }
}

export function sendJson(response: ServerResponse, status: number, body: object, more?: OutgoingHttpHeaders): void {
  const json = stringifyExactly(body);
  const headers = { 'content-type': 'application/json', 'content-length': Buffer.byteLength(json), ...more };
  response.writeHead(status, headers);
  if (status !== 429 || response.shouldKeepAlive || response.req.complete) return void response.end(json);
  // To close a connection on which a body still arrives resets it, and Windows then drops the refusal unread.
  response.write(json);
  response.req.once('end', () => response.end()).resume();
}
