import { MAX_INPUT_ROUNDS, URL_ELICITATION_REQUIRED } from '../contracts/protocol.js';
import { isRecord } from '../support/json/json.js';
import { settledWithin, untilAborted } from '../support/async/waiting.js';
import { rpcErrorOf } from './failures.js';
import type { Params, Request } from './request.js';
import { answer } from './server-requests.js';
import type { SessionContext } from './session.js';
import type { Wire } from './wire.js';

/** A server need not send `elicitation/complete`, so the request is also retried after waits that double. */
const FIRST_WAIT_MS = 500;
const MAX_WAIT_MS = 8000;

function elicitationsIn(error: unknown): Params[] {
  const { code, data } = rpcErrorOf(error) ?? {};
  const elicitations: unknown = code === URL_ELICITATION_REQUIRED && isRecord(data) ? data.elicitations : undefined;
  return Array.isArray(elicitations) ? elicitations.filter(isRecord) : [];
}

/**
 * Handles error -32042: the server refuses a request until the user has completed some URL elicitations. Each goes to
 * the caller's handler once, and the request is sent again. If one is not accepted, the server's error is thrown.
 */
export async function retryAfterUrlElicitation(
  request: Request,
  refusal: unknown,
  wire: Wire,
  context: SessionContext,
): Promise<unknown> {
  const { caller, signal, deadline } = request;
  // Keyed by message, since many servers make a new id and URL for each refusal.
  const accepted = new Set<unknown>();
  const open = new Set<unknown>();
  // The user has as long as the request's timeout, counted from when the handler accepts.
  const maxWaitMs = request.timeout ?? context.timeout;
  let waitedMs = 0;
  let onAllComplete = (): void => {};

  const elicit = async (elicitation: Params): Promise<void> => {
    open.add(elicitation.elicitationId);
    wire.serverMessages.expectCompletion(elicitation.elicitationId, caller, () => {
      if (open.delete(elicitation.elicitationId) && open.size === 0) onAllComplete();
    });
    const inputRequest = { method: 'elicitation/create', params: { ...elicitation, mode: 'url' } };
    const { action } = await answer(inputRequest, caller, context, signal).catch(() => ({ action: undefined }));
    signal.throwIfAborted();
    if (action !== 'accept') throw refusal;
    accepted.add(elicitation.message);
  };

  while (caller && deadline && elicitationsIn(refusal).length > 0) {
    const unasked = elicitationsIn(refusal).filter(({ message }) => !accepted.has(message));
    const isNew = unasked.length > 0;
    if (isNew) waitedMs = 0;
    const waitMs = Math.min(waitedMs + FIRST_WAIT_MS, MAX_WAIT_MS, maxWaitMs - waitedMs);
    if (waitMs <= 0 || (isNew && accepted.size >= MAX_INPUT_ROUNDS)) break;
    waitedMs += waitMs;
    await deadline.pauseDuring(async () => {
      for (const elicitation of unasked) await elicit(elicitation);
      if (isNew && open.size === 0) return;
      const waiting = settledWithin(new Promise<void>((resolve) => (onAllComplete = resolve)), waitMs);
      // Ending the wait clears its timer.
      await untilAborted(waiting, signal).finally(onAllComplete);
    });
    try {
      return await wire.request(request, request.params);
    } catch (error) {
      refusal = error;
    }
  }
  throw refusal;
}
