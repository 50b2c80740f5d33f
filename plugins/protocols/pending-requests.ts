import { randomInt } from 'node:crypto';
import type { JSONRPCMessage, Progress, RequestId } from '@modelcontextprotocol/sdk/types.js';
import type { PatchbayError } from '../../src/contracts/errors.js';
import type { Reply, SessionRequest } from '../../src/contracts/session.js';
import { CallTable } from '../../src/support/call-table.js';
import { ignore } from '../../src/support/waiting.js';
import { fromErrorResponse } from './failures.js';

/** Text that a server logs, such as a fetched page, must not be able to guess a pending id and pose as its answer. */
export const unguessableId = (): number => randomInt(2 ** 20, 2 ** 29);

interface Pending {
  readonly id: RequestId;
  readonly request: SessionRequest;
  readonly result: Promise<unknown>;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/**
 * Requests that await their answers. The SDKs' own tables do not serve here: 1.x keeps an entry when a send fails,
 * drops progress that arrives with the answer and cannot pause a timeout, and both refuse a list for one bad item.
 */
export class PendingRequests {
  readonly #pending = new CallTable<unknown, Pending>();
  readonly #send: (message: JSONRPCMessage) => Promise<void>;

  constructor(send: (message: JSONRPCMessage) => Promise<void>) {
    this.#send = send;
  }

  get requests(): SessionRequest[] {
    return this.#pending.values.map(({ request }) => request);
  }

  get results(): Promise<unknown>[] {
    return this.#pending.values.map(({ result }) => result);
  }

  start(id: RequestId, request: SessionRequest): Reply {
    let resolve: Pending['resolve'] = ignore;
    let reject: Pending['reject'] = ignore;
    const result = new Promise((onResult, onError) => {
      resolve = onResult;
      reject = onError;
    });
    this.#pending.set(id, { id, request, result, resolve, reject });
    const { method, onProgress } = request;
    const params = onProgress ? withProgressToken(request.params, id) : request.params;
    this.#send({ jsonrpc: '2.0', id, method, params }).catch((error: unknown) => this.#pending.take(id)?.reject(error));
    return { result, cancel: (reason) => this.#cancel(id, reason) };
  }

  /** Whether the response was for one of these requests. */
  settle({ id, result, error }: { id?: unknown; result?: unknown; error?: unknown }): boolean {
    const pending = this.#pending.take(id) ?? this.#pending.take(Number(id));
    if (error) pending?.reject(fromErrorResponse(error));
    else pending?.resolve(result);
    return pending !== undefined;
  }

  /** Whether the progress was for one of these requests. */
  report({ progressToken, ...progress }: Record<string, unknown>): boolean {
    const pending = this.#pending.get(progressToken) ?? this.#pending.get(Number(progressToken));
    pending?.request.onProgress?.(progress as Progress);
    return pending !== undefined;
  }

  failAll(error: PatchbayError): void {
    for (const { id } of this.#pending.values) this.#pending.take(id)?.reject(error);
  }

  #cancel(requestId: RequestId, reason: PatchbayError): void {
    const pending = this.#pending.take(requestId);
    if (!pending) return;
    pending.reject(reason);
    const params = { requestId, reason: reason.code === 'TIMEOUT' ? 'Timed out' : 'Cancelled' };
    this.#send({ jsonrpc: '2.0', method: 'notifications/cancelled', params }).catch(ignore);
  }
}

/** `Object.assign`, since a spread that is followed by a new field is several times slower on Node 20. */
function withProgressToken(params: SessionRequest['params'], progressToken: RequestId): Record<string, unknown> {
  const _meta = params?._meta ? Object.assign({}, params._meta, { progressToken }) : { progressToken };
  return Object.assign({}, params, { _meta });
}
