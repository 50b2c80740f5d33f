import { MAX_INPUT_ROUNDS, URL_ELICITATION_REQUIRED } from '../contracts/protocol.js';
import { isRecord } from '../support/json/json.js';
import { settledWithin, untilAborted } from '../support/async/waiting.js';
import { rpcErrorOf } from './failures.js';
import type { Params, Request } from './request.js';
import { answer } from './server-requests.js';
import type { SessionContext } from './session.js';
import type { Wire } from './wire.js';

/** A server need not say when a visit is complete, so the request is also tried again, after waits that double. */
const FIRST_WAIT_MS = 500;
const MAX_WAIT_MS = 8000;

function pagesIn(error: unknown): Params[] {
  const { code, data } = rpcErrorOf(error) ?? {};
  const pages: unknown = code === URL_ELICITATION_REQUIRED && isRecord(data) ? data.elicitations : undefined;
  return Array.isArray(pages) ? pages.filter(isRecord) : [];
}

/**
 * Error -32042: the server refuses a request until a person has visited some pages. Each page is put to the caller's
 * elicitation handler once, and the request is sent again. If a page is not accepted, the server's error stands.
 */
export async function retryAfterVisits(
  request: Request,
  refusal: unknown,
  wire: Wire,
  context: SessionContext,
): Promise<unknown> {
  const { caller, signal, deadline } = request;
  // By message, since many servers make a new id and URL for each refusal.
  const accepted = new Set<unknown>();
  const open = new Set<unknown>();
  // The person has as long as the timeout, from when the handler accepts.
  const patienceMs = request.timeout ?? context.timeout;
  let waitedMs = 0;
  let onAllComplete = (): void => {};

  const visit = async (page: Params): Promise<void> => {
    open.add(page.elicitationId);
    wire.serverMessages.expectCompletion(page.elicitationId, caller, () => {
      if (open.delete(page.elicitationId) && open.size === 0) onAllComplete();
    });
    const question = { method: 'elicitation/create', params: { ...page, mode: 'url' } };
    const { action } = await answer(question, caller, context, signal).catch(() => ({ action: undefined }));
    signal.throwIfAborted();
    if (action !== 'accept') throw refusal;
    accepted.add(page.message);
  };

  for (let pages = pagesIn(refusal); caller && deadline && pages.length > 0; pages = pagesIn(refusal)) {
    const newPages = pages.filter(({ message }) => !accepted.has(message));
    const isNew = newPages.length > 0;
    if (isNew) waitedMs = 0;
    const waitMs = Math.min(waitedMs + FIRST_WAIT_MS, MAX_WAIT_MS, patienceMs - waitedMs);
    if (waitMs <= 0 || (isNew && accepted.size >= MAX_INPUT_ROUNDS)) break;
    waitedMs += waitMs;
    await deadline.pauseDuring(async () => {
      for (const page of newPages) await visit(page);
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
