import { OAuthError } from '@modelcontextprotocol/client';
import { messageOf, oneLine, PatchbayError, truncate } from '../../../src/plugin/index.js';
import { NoAnswerError } from './oauth-fetch.js';
import { loginRequired, type OAuthSetup } from '../setup.js';

const TEMPORARY_CODES = ['server_error', 'temporarily_unavailable', 'too_many_requests', 'slow_down'];

/** Our codes for a 4xx with no `error`. It is surely the issuer's own, or it may be a proxy's. */
export const UNEXPLAINED = { issuer: 'request_refused', unknown: 'unexpected_answer' };

export const isOutageStatus = (status: number): boolean => status >= 500 || status === 408 || status === 429;

export function isOutage(error: unknown): error is Error {
  return error instanceof NoAnswerError || (error instanceof OAuthError && TEMPORARY_CODES.includes(error.code));
}

export function isRefusal(error: unknown): error is OAuthError {
  return error instanceof OAuthError && !isOutage(error);
}

/** The Python SDK says `unauthorized_client` where RFC 6749 has `invalid_client`. */
export const blamesClient = ({ code }: OAuthError): boolean =>
  code === 'invalid_client' || code === 'unauthorized_client';

/** RFC 8707 has a code for a refused `resource`, but many providers use another and name the parameter in the text. */
export function blamesResource(error: OAuthError): boolean {
  return error.code === 'invalid_target' || /resource(?! owner)/i.test(reasonOf(error));
}

export function oauthFailure(setup: OAuthSetup, cause: unknown): unknown {
  const { signal } = setup.context;
  if (signal.aborted) return signal.reason;
  if (cause instanceof PatchbayError) return cause;
  let reason = describe(setup, cause);
  if (isOutage(cause)) return new PatchbayError('CONNECT_FAILED', `No token can be had for now: ${reason}`, { cause });
  if (isRefusal(cause) && blamesResource(cause) && setup.oauth.resource !== false) {
    reason += ' If the provider refuses the "resource" parameter, set "oauth.resource" to false.';
  }
  if (setup.needsUser) return loginRequired(setup, `The login failed: ${reason}`, cause);
  return new PatchbayError('AUTH_REQUIRED', `No token was granted: ${reason} Check its "oauth" settings.`, { cause });
}

/** A failure as one short sentence, with no secret in it. */
export function describe({ context }: OAuthSetup, error: unknown): string {
  return oneLine(truncate(context.secrets.redact(reasonOf(error)), 600)).replace(/\.?$/, '.');
}

function reasonOf(error: unknown): string {
  if (error instanceof OAuthError) return [...new Set([error.code, error.message])].filter(Boolean).join(': ');
  const { issues } = (error ?? {}) as { issues?: { path: string[] }[] };
  if (!Array.isArray(issues)) return messageOf(error);
  return `The authorization server's answer has no valid ${issues.map(({ path }) => path.join('.')).join(', ')}`;
}
