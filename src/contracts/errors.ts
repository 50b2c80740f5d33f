import type { DeferredCall } from './deferred-call.js';

export type ErrorCode =
  | 'TOOL_NOT_FOUND'
  | 'NOT_FOUND'
  | 'INVALID_CONFIG'
  | 'INVALID_ARGUMENTS'
  | 'INVALID_RESULT'
  | 'CONNECT_FAILED'
  | 'AUTH_REQUIRED'
  | 'APPROVAL_REQUIRED'
  | 'DENIED'
  | 'LOCK_MISMATCH'
  | 'TIMEOUT'
  | 'ABORTED'
  | 'OUTCOME_UNKNOWN'
  | 'TOO_LARGE'
  | 'OVER_BUDGET'
  | 'SERVER_ERROR'
  | 'CLOSED';

export interface ErrorDetails {
  readonly server?: string;
  readonly cause?: unknown;
  readonly deferredCall?: DeferredCall;
}

/** Every failure that the package reports. Its message names the cause and the remedy. */
export class PatchbayError extends Error {
  override readonly name: string = 'PatchbayError';
  readonly code: ErrorCode;
  readonly server: string | undefined;
  /** The call that waits, if the code is `APPROVAL_REQUIRED`. */
  declare readonly deferredCall?: DeferredCall;

  constructor(code: ErrorCode, message: string, { server, cause, deferredCall }: ErrorDetails = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    this.server = server;
    if (deferredCall) this.deferredCall = deferredCall;
  }

  /** It has only the id of a deferred call, whose arguments may hold a toolset's bound values. */
  toJSON(): { success: false; code: ErrorCode; error: string; deferredCallId?: string } {
    const { code, message, deferredCall } = this;
    return { success: false, code, error: message, ...(deferredCall && { deferredCallId: deferredCall.id }) };
  }
}

/**
 * A transport's `send` rejects with this when the connection is gone and the server certainly did not act on the
 * message. The host then reconnects and sends it again, even if it is a tool call.
 */
export class NotDeliveredError extends PatchbayError {
  constructor(message: string, details?: ErrorDetails) {
    super('CONNECT_FAILED', message, details);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function tryOrNothing<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

export function aborted(cause: unknown): PatchbayError {
  return new PatchbayError('ABORTED', 'The request was aborted.', { cause });
}

export function asConnectError(cause: unknown): PatchbayError {
  return cause instanceof PatchbayError ? cause : new PatchbayError('CONNECT_FAILED', messageOf(cause), { cause });
}

/** For a server's message that its tenant's budget has refused. Unlike after `OVER_BUDGET`, the server has acted. */
export function droppedMessage(refusal: unknown): PatchbayError {
  const message = `A message from the server was dropped, and the request may have run. ${messageOf(refusal)}`;
  return new PatchbayError('TOO_LARGE', message);
}
