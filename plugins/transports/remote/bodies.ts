import type { IncomingMessage } from 'node:http';
import { createParser, type EventSourceMessage } from 'eventsource-parser';
import { tooLarge } from '../too-large.js';
import { cutShort } from './failures.js';

/** Room for the field names around an event's data. */
const EVENT_OVERHEAD = 64;
const utf8 = new TextDecoder();

export function isSuccess({ statusCode = 0 }: IncomingMessage): boolean {
  return statusCode >= 200 && statusCode < 300;
}

export function isEventStream({ headers }: IncomingMessage): boolean {
  return /^text\/event-stream/i.test(headers['content-type'] ?? '');
}

/** Rejects with `TOO_LARGE` or, if the body is cut, `OUTCOME_UNKNOWN`. */
export function readText(response: IncomingMessage, maxBytes: number): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    const declared = Number(response.headers['content-length'] ?? 0);
    let size = 0;
    response.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (Math.max(size, declared) <= maxBytes) return void chunks.push(chunk);
      reject(tooLarge(maxBytes));
      response.destroy();
    });
    whenOver(response, (isWhole) => {
      if (isWhole && size <= maxBytes) resolve(utf8.decode(Buffer.concat(chunks)));
      else reject(cutShort('the connection closed'));
    });
  });
}

export interface EventHandlers {
  onEvent(event: EventSourceMessage): void;
  onRetry?(ms: number): void;
}

/** Resolves when the stream is over, to whether the server ended it in good order. It rejects with `TOO_LARGE`. */
export function readEvents(response: IncomingMessage, maxBytes: number, handlers: EventHandlers): Promise<boolean> {
  return new Promise((resolve, reject) => {
    let state: 'new' | 'reading' | 'ended' | 'refused' = 'new';
    const refuse = (): void => {
      state = 'refused';
      reject(tooLarge(maxBytes));
      response.destroy();
    };
    const parser = createParser({
      maxBufferSize: maxBytes + EVENT_OVERHEAD,
      onError: ({ type }) => type === 'max-buffer-size-exceeded' && refuse(),
      onRetry: (ms) => handlers.onRetry?.(ms),
      onEvent(event) {
        if (event.data.length * 3 > maxBytes && Buffer.byteLength(event.data) > maxBytes) refuse();
        // An unfinished event may be a part of one, which a resumed stream must send again.
        else handlers.onEvent(state === 'ended' ? { ...event, id: undefined } : event);
      },
    });
    response.setEncoding('utf8').on('data', (text: string) => {
      if (state === 'refused') return;
      const isFirst = state === 'new';
      state = 'reading';
      parser.feed(isFirst ? text.replace(/^\ufeff/, '') : text);
    });
    whenOver(response, (isWhole) => {
      if (isWhole && state === 'reading') {
        // Some servers leave out the blank line after their last event.
        state = 'ended';
        parser.feed('\n\n');
      }
      resolve(isWhole);
    });
  });
}

function whenOver(response: IncomingMessage, listener: (isWhole: boolean) => void): void {
  if (response.destroyed) return listener(false);
  response.on('end', () => listener(true)).on('close', () => response.readableEnded || listener(false));
}
