import type { IncomingMessage } from 'node:http';
import { pipeline, type Readable } from 'node:stream';
import { createBrotliDecompress, createUnzip } from 'node:zlib';
import { createParser, type EventSourceMessage } from 'eventsource-parser';
import { type Budget, nextFreeTurn, type PatchbayError, paceReading } from '../../src/plugin/index.js';
import { ignore, tooLarge } from '../shared/errors.js';
import { cutShort } from './failures.js';
import { MessageCounter } from './message-counter.js';

/** Room for the field names around an event's data. */
const EVENT_OVERHEAD = 64;
const MIN_SLOW_BYTES = 1024 * 1024;
const utf8 = new TextDecoder();
const DECODERS = new Map([
  ['gzip', createUnzip],
  ['deflate', createUnzip],
  ['br', createBrotliDecompress],
]);

export function isSuccess({ statusCode = 0 }: IncomingMessage): boolean {
  return statusCode >= 200 && statusCode < 300;
}

export function isEventStream({ headers }: IncomingMessage): boolean {
  return /^text\/event-stream/i.test(headers['content-type'] ?? '');
}

/** Rejects with `TOO_LARGE` or, if the body is cut, `OUTCOME_UNKNOWN`. */
export function readText(response: IncomingMessage, maxBytes: number, budget?: Budget): Promise<string> {
  return new Promise((resolve, reject) => {
    const body = bodyOf(response);
    const counter = new MessageCounter(budget);
    const chunks: Buffer[] = [];
    const declared = Number(response.headers['content-length'] ?? 0);
    let size = 0;
    let refusal: PatchbayError | undefined;
    body.on('data', (chunk: Buffer) => {
      paceReading(body, budget);
      size += chunk.length;
      const expected = Math.max(size, declared);
      refusal ??= expected > maxBytes ? tooLarge(maxBytes) : counter.count(expected);
      if (!refusal) return void chunks.push(chunk);
      reject(refusal);
      body.destroy();
    });
    whenOver(body, (isWhole) => {
      const text = isWhole && !refusal ? utf8.decode(Buffer.concat(chunks.splice(0))) : '';
      refusal ??= isWhole ? counter.finish(text) : cutShort('the connection closed');
      const settle = (): void => {
        counter.reset();
        if (refusal) reject(refusal);
        else resolve(text);
      };
      if (!budget || refusal || size < MIN_SLOW_BYTES) return settle();
      // Decoding and parsing each take a while, so other tenants get a turn in between.
      refusal = counter.count(size);
      void nextFreeTurn().then(settle);
    });
  });
}

interface EventHandlers {
  onEvent(event: EventSourceMessage): void;
  onRetry?(ms: number): void;
}

/** Resolves when the stream ends: to true if the server ended it, and false if it was cut. Rejects with `TOO_LARGE`. */
export function readEvents(
  response: IncomingMessage,
  maxBytes: number,
  budget: Budget | undefined,
  handlers: EventHandlers,
): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const body = bodyOf(response);
    let state: 'new' | 'reading' | 'ended' | 'refused' = 'new';
    const counter = new MessageCounter(budget);
    /** The length of the event that has not ended yet. */
    let unfinished = 0;
    let lastChar = '\n';
    const refuse = (refusal = tooLarge(maxBytes)): void => {
      state = 'refused';
      reject(refusal);
      body.destroy();
    };
    const parser = createParser({
      maxBufferSize: maxBytes + EVENT_OVERHEAD,
      onError: ({ type }) => type === 'max-buffer-size-exceeded' && refuse(),
      onRetry: (ms) => handlers.onRetry?.(ms),
      onEvent(parsed) {
        const event = { ...parsed, data: parsed.data.trim() };
        const isTooLarge = event.data.length * 3 > maxBytes && Buffer.byteLength(event.data) > maxBytes;
        const refusal = isTooLarge ? tooLarge(maxBytes) : counter.finish(event.data);
        unfinished = 0;
        if (refusal) refuse(refusal);
        // An unterminated event may be incomplete, so its id is not used: a resumed stream must send it again.
        else handlers.onEvent(state === 'ended' ? { ...event, id: undefined } : event);
      },
    });
    body.setEncoding('utf8').on('data', (text: string) => {
      if (state === 'refused') return;
      paceReading(body, budget);
      const isFirst = state === 'new';
      state = 'reading';
      unfinished += text.length;
      const lines = isFirst ? text.replace(/^\ufeff/, '') : text;
      parser.feed(withDataForIds(lines, lastChar));
      lastChar = lines.at(-1) ?? lastChar;
      // Comments, which keep a quiet stream alive, end with a blank line too and must not add up.
      if (text.endsWith('\n\n') || text.endsWith('\r\n\r\n')) unfinished = 0;
      const refusal = counter.count(unfinished);
      if (refusal) refuse(refusal);
    });
    whenOver(body, (isWhole) => {
      // The parser holds back a last CR, which may be half of a CRLF.
      if (state === 'reading' && lastChar === '\r') parser.feed('\n');
      if (isWhole && state === 'reading') {
        // Some servers leave out the blank line after their last event.
        state = 'ended';
        parser.feed('\n\n');
      }
      counter.reset();
      resolve(isWhole);
    });
  });
}

/**
 * An id counts even if its event has no data, but the parser reports such an id only from version 4, which needs Node
 * 22. So an empty `data` line goes before each `id` line. It adds a line feed, which means nothing to JSON or in a URL.
 * No other field starts with `i`, so a chunk may end anywhere.
 */
function withDataForIds(text: string, charBefore: string): string {
  const startsWithId = text.startsWith('i') && (charBefore === '\n' || charBefore === '\r');
  return (startsWithId ? 'data\n' : '') + text.replaceAll('\ni', '\ndata\ni').replaceAll('\ri', '\rdata\ni');
}

/** No compression is asked for, but some gateways apply it regardless. */
function bodyOf(response: IncomingMessage): Readable {
  const decoder = DECODERS.get(response.headers['content-encoding'] ?? '');
  return decoder ? pipeline(response, decoder(), ignore) : response;
}

function whenOver(body: Readable, listener: (isWhole: boolean) => void): void {
  if (body.destroyed) return listener(false);
  body.on('end', () => listener(true)).on('close', () => body.readableEnded || listener(false));
}
