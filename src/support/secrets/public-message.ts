import { messageOf, PatchbayError } from '../../contracts/errors.js';
import { isRecord } from '../json/json.js';
import { printable } from '../text/text.js';

/** Replaces the text of an error that did not come from this package. */
export const WITHHELD = '(The details are not shown.)';

/**
 * The part of an error's message that a model, a web page or a gateway's client may see. A foreign error, such as a
 * database's inside a plugin, may hold anything. Its text is left out, even where a `PatchbayError` quotes it.
 */
export function publicMessageOf(error: unknown): string {
  if (!(error instanceof PatchbayError)) {
    return `The application failed while it handled the call, which may have taken effect. ${WITHHELD}`;
  }
  const foreign = foreignTextIn(error);
  const at = foreign ? error.message.lastIndexOf(foreign) : -1;
  return at < 0 ? error.message : error.message.slice(0, at) + WITHHELD + error.message.slice(at + foreign.length);
}

/** The foreign text in a message. A server's JSON-RPC error and a system error for a connection do not count. */
function foreignTextIn({ code, cause, message }: PatchbayError): string {
  if (cause === undefined) return '';
  if (cause instanceof PatchbayError) return printable(foreignTextIn(cause));
  const causeCode = isRecord(cause) ? cause.code : undefined;
  if (code === 'SERVER_ERROR' && typeof causeCode === 'number') return '';
  if ((code === 'CONNECT_FAILED' || code === 'OUTCOME_UNKNOWN') && /^E[A-Z]+$/.test(String(causeCode))) return '';
  const text = messageOf(cause);
  return message.includes(text) ? text : printable(text);
}
