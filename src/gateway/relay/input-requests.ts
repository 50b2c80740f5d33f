import { Subject } from 'rxjs';
import { INTERNAL_ERROR, MAX_OPEN_QUESTIONS } from '../../contracts/protocol.js';
import { isRecord } from '../../support/json/json.js';
import { unusedName } from '../../support/text/text.js';
import { onAbort } from '../../support/async/waiting.js';
import { type Fields, RpcError, type RpcNotification } from '../session/json-rpc.js';

/** A server's requests that wait for a client to fetch them and to come back with the answers. */
export class InputRequests {
  readonly changes$ = new Subject<void>();
  readonly #open = new Map<string, { request: RpcNotification; answer: (response: Fields) => void }>();
  #unnamed = 0;

  get size(): number {
    return this.#open.size;
  }

  /** `serversKey` is kept where the server gave one. `signal` aborts when the server withdraws the request. */
  add(request: RpcNotification, serversKey: string | undefined, signal: AbortSignal): Promise<Fields> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      if (this.size >= MAX_OPEN_QUESTIONS) {
        throw new RpcError(INTERNAL_ERROR, `${MAX_OPEN_QUESTIONS} requests already await an answer.`);
      }
      const key = unusedName(serversKey ?? `question-${++this.#unnamed}`, (name) => this.#open.has(name));
      const stopWatching = onAbort(signal, () => {
        this.#open.delete(key);
        reject(signal.reason);
        this.changes$.next();
      });
      const answer = (response: Fields): void => {
        stopWatching();
        this.#open.delete(key);
        resolve(response);
        this.changes$.next();
      };
      this.#open.set(key, { request, answer });
      this.changes$.next();
    });
  }

  /** A response that is malformed, or for which nothing waits, is ignored. */
  answer(responses: unknown): void {
    for (const [key, response] of Object.entries(isRecord(responses) ? responses : {})) {
      if (isRecord(response)) this.#open.get(key)?.answer(response);
    }
  }

  toJSON(): Record<string, RpcNotification> {
    return Object.fromEntries([...this.#open].map(([key, { request }]) => [key, request]));
  }
}
