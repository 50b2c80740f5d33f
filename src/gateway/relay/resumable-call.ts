import { Subject } from 'rxjs';
import type { HandlerContext } from '../../contracts/handlers.js';
import { INTERNAL_ERROR, MAX_OPEN_QUESTIONS } from '../../contracts/protocol.js';
import type { Fields, RpcNotification } from '../../rpc/messages.js';
import { RpcError } from '../../rpc/rpc-error.js';
import { onAbort } from '../../support/async/waiting.js';
import { isRecord } from '../../support/json/json.js';
import { unusedName } from '../../support/text/text.js';
import { RelayedCall } from './relayed-call.js';

/** A call whose client cannot be sent requests. The server's requests wait here until the client brings responses. */
export class ResumableCall extends RelayedCall {
  readonly inputChanges$ = new Subject<void>();
  readonly #waiting = new Map<string, { request: RpcNotification; resolve: (response: Fields) => void }>();
  #unnamed = 0;

  get needsInput(): boolean {
    return this.#waiting.size > 0;
  }

  get inputRequests(): Record<string, RpcNotification> {
    return Object.fromEntries([...this.#waiting].map(([key, { request }]) => [key, request]));
  }

  /** The request keeps the server's own key, if it has one that is free. */
  override requestClient({ method, params = {} }: RpcNotification, context: HandlerContext): Promise<Fields> {
    const { signal } = context;
    // Protocol 2026-07-28 has no ids for elicitations.
    const { elicitationId: _id, ...rest } = params;
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      if (this.#waiting.size >= MAX_OPEN_QUESTIONS)
        throw new RpcError(INTERNAL_ERROR, `${MAX_OPEN_QUESTIONS} requests already await an answer.`);
      const key = unusedName(context.key ?? `question-${++this.#unnamed}`, (name) => this.#waiting.has(name));
      const stopWatching = onAbort(signal, () => {
        reject(signal.reason);
        this.#remove(key);
      });
      const settle = (response: Fields): void => {
        stopWatching();
        resolve(response);
        this.#remove(key);
      };
      this.#waiting.set(key, { request: { method, params: rest }, resolve: settle });
      this.inputChanges$.next();
    });
  }

  /** Ignores a response that is malformed, or for which no request waits. */
  provideInput(responses: unknown): void {
    for (const [key, response] of Object.entries(isRecord(responses) ? responses : {})) {
      if (isRecord(response)) this.#waiting.get(key)?.resolve(response);
    }
  }

  #remove(key: string): void {
    this.#waiting.delete(key);
    this.inputChanges$.next();
  }
}
