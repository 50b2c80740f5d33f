import type { DeferredCall } from '../../contracts/deferred-call.js';
import { type ErrorCode, PatchbayError } from '../../contracts/errors.js';
import { printable, quoted } from '../../support/text/text.js';

type Named = Pick<DeferredCall, 'server' | 'toolName'>;

/** `rest` completes "The call to … ". A model may read it. */
export function callError(code: ErrorCode, { server, toolName }: Named, rest: string): PatchbayError {
  return new PatchbayError(code, `The call to ${quoted(toolName)} ${rest}`, { server });
}

export function approvalRequired(deferredCall: DeferredCall): PatchbayError {
  const { id, server, toolName } = deferredCall;
  const message = `The call to ${quoted(toolName)} has not run. It waits for approval, with the id ${id}. Do not repeat it.`;
  return new PatchbayError('APPROVAL_REQUIRED', message, { server, deferredCall });
}

export function denied(call: Named, reason: string | undefined): PatchbayError {
  return callError('DENIED', call, reason ? `was denied: ${printable(reason)}` : 'was denied.');
}

export const expired = (call: Named): PatchbayError => callError('DENIED', call, 'has expired, and was not run.');
