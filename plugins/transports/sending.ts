import { type Budget, isRecord, messageOf, PatchbayError, stringifyExactly } from '../../src/plugin/index.js';

/** The options of `send` that the built-in transports read. All but `budget` are those of the 2.x SDK. */
export interface SendOptions {
  /** Arguments that 2026-07-28 repeats in `Mcp-Param-*` headers. */
  readonly headers?: Readonly<Record<string, string>>;
  /** Cancels this one request. */
  readonly requestSignal?: AbortSignal;
  /** On a server that tenants share, the budget of the tenant whose request this is. */
  readonly budget?: Budget;
}

export function serialize(message: object): string {
  try {
    return stringifyExactly(message);
  } catch (cause) {
    throw new PatchbayError('INVALID_ARGUMENTS', `The message is not JSON: ${messageOf(cause)}`, { cause });
  }
}

export function cancelledId({ method, params }: { method?: string; params?: unknown }): unknown {
  return method === 'notifications/cancelled' && isRecord(params) ? params.requestId : undefined;
}

export function cancelledUnsent(): PatchbayError {
  return new PatchbayError('ABORTED', 'The request was cancelled before it was sent.');
}

/** Requests cancelled in this event loop turn before they were written. They need no `notifications/cancelled`. */
export class DroppedRequests extends Set<unknown> {
  override add(id: unknown): this {
    if (this.size === 0) setImmediate(() => this.clear());
    return super.add(id);
  }
}
