import type { IncomingMessage, ServerResponse } from 'node:http';
import { MAX_TIMER_MS } from '../../../support/async/waiting.js';
import type { TokenClaims } from './settings.js';

/** A stateless request's `Mcp-Method` must match its body, so the header can be trusted. */
const STREAM_METHODS: readonly unknown[] = ['subscriptions/listen', 'events/stream'];
/** For a token of `verify` that has no expiry. The client then comes back, and `verify` is asked again. */
const DEFAULT_LIFETIME_MS = 60 * 60_000;
/** A call was allowed when it began, and ending it at once would lose the result of work that is done. */
const CALL_GRACE_MS = 60 * 60_000;

/** Ends a stream of notifications when its token expires, and any other response some time after that. */
export function endAtExpiry({ exp }: TokenClaims, request: IncomingMessage, response: ServerResponse): void {
  if (response.destroyed) return;
  const isStream = request.method === 'GET' || STREAM_METHODS.includes(request.headers['mcp-method']);
  const lifetime = exp === undefined ? DEFAULT_LIFETIME_MS : exp * 1000 - Date.now();
  const delay = Math.max(0, Math.min(lifetime + (isStream ? 0 : CALL_GRACE_MS), MAX_TIMER_MS));
  // `end` would wait for a client that does not read.
  const end = (): unknown => (response.headersSent && !response.writableLength ? response.end() : response.destroy());
  const timer = setTimeout(end, delay).unref();
  response.once('close', () => clearTimeout(timer));
}
