import { OAuthError } from '@modelcontextprotocol/client';
import { messageOf, PatchbayError } from '../../src/contracts/errors.js';
import { oneLine, truncate } from '../../src/support/text.js';
import { NoAnswerError } from './oauth-fetch.js';
import { loginRequired, type Setup } from './setup.js';

const PASSING_CODES = ['server_error', 'temporarily_unavailable', 'too_many_requests', 'slow_down'];

/** Whether the authorization server has said that it will never honour what it was shown. */
export function isRefusal(error: unknown): error is OAuthError {
  return error instanceof OAuthError && !PASSING_CODES.includes(error.code);
}

export function oauthFailure(setup: Setup, cause: unknown): unknown {
  const { signal, secrets } = setup.context;
  if (signal.aborted) return signal.reason;
  if (cause instanceof PatchbayError) return cause;
  const reason = oneLine(truncate(secrets.redact(describe(cause)), 600)).replace(/\.?$/, '.');
  if (cause instanceof NoAnswerError || (cause instanceof OAuthError && !isRefusal(cause))) {
    return new PatchbayError('CONNECT_FAILED', `No token can be had for now: ${reason}`, { cause });
  }
  if (setup.needsPerson) return loginRequired(setup, `The login failed: ${reason}`, cause);
  return new PatchbayError('AUTH_REQUIRED', `No token was granted: ${reason} Check its "oauth" settings.`, { cause });
}

function describe(error: unknown): string {
  if (error instanceof OAuthError) return [...new Set([error.code, error.message])].filter(Boolean).join(': ');
  const { issues } = (error ?? {}) as { issues?: { path: string[] }[] };
  if (!Array.isArray(issues)) return messageOf(error);
  return `The authorization server's answer has no valid ${issues.map(({ path }) => path.join('.')).join(', ')}`;
}
