import { messageOf, PatchbayError } from '../../contracts/errors.js';
import { isRecord } from '../json/json.js';
import { printable } from '../text/text.js';

/** Stands where the text of a foreign error would. */
export const WITHHELD = '(The details are not shown.)';

/**
 * What a model, a page or a gateway's client may read of an error. The text of a foreign error, such as one that a
 * database threw inside a plugin, may hold anything, so it is left out, also where a `PatchbayError` quotes it.
 */
export function publicMessageOf(error: unknown): string {
  if (!(error instanceof PatchbayError)) {
    return `The application failed while it handled the call, which may have taken effect. ${WITHHELD}`;
  }
  const foreign = foreignTextIn(error);
  const at = foreign ? error.message.lastIndexOf(foreign) : -1;
  return at < 0 ? error.message : error.message.slice(0, at) + WITHHELD + error.message.slice(at + foreign.length);
}

/** A server's own answer and the system's reason for a failed connection are not foreign. */
function foreignTextIn({ code, cause, message }: PatchbayError): string {
  if (cause === undefined) return '';
  if (cause instanceof PatchbayError) return printable(foreignTextIn(cause));
  const causeCode = isRecord(cause) ? cause.code : undefined;
  if (code === 'SERVER_ERROR' && typeof causeCode === 'number') return '';
  if ((code === 'CONNECT_FAILED' || code === 'OUTCOME_UNKNOWN') && /^E[A-Z]+$/.test(String(causeCode))) return '';
  const text = messageOf(cause);
  return message.includes(text) ? text : printable(text);
}
