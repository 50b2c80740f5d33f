import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { type ErrorCode, PatchbayError, tryOrNothing } from '../../contracts/errors.js';
import { parseInWantedForm, stringifyExactly, withBigInts } from '../../support/json/exact-json.js';
import { publicMessageOf } from '../../support/secrets/public-message.js';
import type { CallRecords, StoredCall, StoredOutcome } from './call-records.js';
import { callError } from './errors.js';

const MAX_RESULT_BYTES = 16 * 1024 * 1024;
/** The failures in which the server has answered. After any other, the call may have been left half done. */
const ANSWERED: readonly ErrorCode[] = ['SERVER_ERROR', 'INVALID_RESULT', 'TOO_LARGE'];

export function outcomeOfResult(call: StoredCall, result: CallToolResult): [StoredOutcome, string?] {
  const text = tryOrNothing(() => stringifyExactly(withBigInts(result)));
  if (text !== undefined && Buffer.byteLength(text) <= MAX_RESULT_BYTES) return [{ state: 'completed' }, text];
  const { code, message } = callError('TOO_LARGE', call, 'ran, but its result was too large or too deep to keep.');
  return [{ state: 'completed', error: { code, message } }];
}

/** For a call that may have been sent. Only the public part of the message is stored, since a model may get it. */
export function outcomeOfError(call: StoredCall, error: unknown): StoredOutcome {
  const message = publicMessageOf(error);
  if (error instanceof PatchbayError && ANSWERED.includes(error.code))
    return { state: 'failed', error: { code: error.code, message } };
  return { state: 'unknown', error: { code: 'OUTCOME_UNKNOWN', message: outcomeUnknown(call, message).message } };
}

export function outcomeUnknown(call: StoredCall, reason: string): PatchbayError {
  return callError(
    'OUTCOME_UNKNOWN',
    call,
    `may have run, and is not sent again: check before you repeat it. ${reason}`,
  );
}

/** What the first run gave. */
export async function replay(
  records: CallRecords,
  call: StoredCall,
  { error }: StoredOutcome,
  wantsBigIntegers: boolean | undefined,
): Promise<CallToolResult> {
  if (error) throw new PatchbayError(error.code, error.message, { server: call.server });
  const text = await records.results.read(call.id);
  if (text === undefined) throw callError('NOT_FOUND', call, 'ran, but its result is no longer stored.');
  return parseInWantedForm(text, wantsBigIntegers) as CallToolResult;
}
