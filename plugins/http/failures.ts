import type { IncomingMessage } from 'node:http';
import { messageOf, NotDeliveredError, oneLine, PatchbayError, truncate } from '../../src/plugin/index.js';

const TLS_REMEDIES = [
  [
    /SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/,
    'To trust a private certificate authority, name its file in NODE_EXTRA_CA_CERTS.',
  ],
  [/wrong version number|packet length too long/, 'That port does not speak TLS: check the scheme of the URL.'],
] as const;

/** A response whose status is a failure. It is the `cause` of the error that reports it. */
export class HttpError extends Error {
  override readonly name = 'HttpError';
  readonly status: number;
  /** From `Retry-After`. */
  declare readonly retryAfterMs?: number;

  constructor({
    statusCode = 0,
    statusMessage = '',
    headers,
  }: Pick<IncomingMessage, 'statusCode' | 'statusMessage' | 'headers'>) {
    super(`HTTP ${statusCode} ${statusMessage}`.trim());
    this.status = statusCode;
    const retryAfter = headers['retry-after'] ?? '';
    const ms = /^[\d.]+$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - Date.now();
    if (!Number.isNaN(ms)) this.retryAfterMs = Math.max(0, ms);
  }
}

export function statusOf(error: unknown): number | undefined {
  return error instanceof Error && error.cause instanceof HttpError ? error.cause.status : undefined;
}

/** Whether a guard or a setting stopped a request, so that a retry is useless. */
export function isRefusal(error: unknown): error is PatchbayError {
  return error instanceof PatchbayError && (error.code === 'INVALID_CONFIG' || error.code === 'DENIED');
}

/** The start of a body, for an error message. For an HTML page, its title or preformatted text. */
export function excerptOf(body: string): string {
  const text = body.trimStart().startsWith('<') ? (/<(?:title|pre)>([^<]*)/i.exec(body)?.[1] ?? '') : body;
  return oneLine(truncate(text, 1000));
}

export function unreachable(url: URL, proxy: { origin: string } | undefined, cause: unknown): NotDeliveredError {
  // A host with several addresses fails with an error for each, and no message of its own.
  const first: unknown = cause instanceof AggregateError ? cause.errors[0] : cause;
  const { code } = first as NodeJS.ErrnoException;
  const remedy =
    TLS_REMEDIES.find(([fault]) => fault.test(`${code} ${messageOf(first)}`))?.[1] ??
    `Check the URL, and that the server is running${proxy ? '; to bypass the proxy, add the host to NO_PROXY' : ''}.`;
  const route = proxy ? `${url.origin} through the proxy ${proxy.origin}` : url.origin;
  const reason = oneLine(messageOf(first)).replace(/\.$/, '');
  return new NotDeliveredError(`Could not reach ${route}: ${reason}. ${remedy}`, { cause });
}

export function cutShort(cause: unknown): PatchbayError {
  const advice = 'so the request may have run: check before you repeat it';
  const message = `The reply was cut off (${messageOf(cause)}), ${advice}.`;
  return new PatchbayError('OUTCOME_UNKNOWN', message, { cause });
}

/** The error for a failing status that is neither a lost session nor a JSON-RPC error. */
export function httpFailure(response: IncomingMessage, body = ''): PatchbayError {
  const cause = new HttpError(response);
  // A gateway sends these when it has lost the server's response.
  if (cause.status === 502 || cause.status === 504) return cutShort(cause);
  const excerpt = excerptOf(body);
  const message = `The server answered ${cause.message}${excerpt ? ` (${excerpt})` : ''}.${remedyFor(response)}`;
  return new PatchbayError(cause.status === 401 ? 'AUTH_REQUIRED' : 'SERVER_ERROR', message, { cause });
}

function remedyFor({ statusCode = 0, headers }: IncomingMessage): string {
  const { location, 'retry-after': retryAfter } = headers;
  if (retryAfter) return ` It asks for a retry after ${/^\d+$/.test(retryAfter) ? `${retryAfter} s` : retryAfter}.`;
  if (statusCode === 401 || statusCode === 403) return ' Check the credentials in its "headers" or "url".';
  if (statusCode === 404 || statusCode === 405)
    return ' Check the path of its "url", which often ends in /mcp or /sse.';
  if (statusCode === 429) return ' That is its rate limit.';
  if (statusCode === 407) return ' Put the user and password in the URL of the proxy.';
  return location ? ` It redirects to ${location.replace(/[?#].*/s, '')}: if you trust that, make it the "url".` : '';
}

/** The error for a 2xx response whose body is not MCP. */
export function notMcp(response: IncomingMessage, body = ''): PatchbayError {
  const cause = new HttpError(response);
  const content = [response.headers['content-type'] ?? 'no content type', excerptOf(body)].filter(Boolean).join(': ');
  const message = `The server answered ${cause.message}, but not in MCP (${content}). Check its "url".`;
  return new PatchbayError('INVALID_RESULT', message, { cause });
}
