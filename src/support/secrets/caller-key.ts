import { isRecord, jsonOrNothing } from '../json/json.js';

type KeyHeaders = Readonly<Record<string, string>>;

/** Headers that describe one request, and do not identify its sender. */
const PER_REQUEST_HEADER =
  /^(traceparent|tracestate|baggage|b3|dpop|sentry-trace)$|^x-(b3|datadog|cloud-trace)-|(^|-)((request|correlation|trace|span)-?id|idempotency-key|nonce|timestamp|date)$/;
/** The claims in which a renewed JWT differs from the last. The last three are Entra's. */
const PER_TOKEN_CLAIM = /^(exp|iat|nbf|jti|nonce|at_hash|uti|aio|rh)$/;
/** Headers whose values are renewed, unlike an API key or a user name. */
const RENEWED_HEADER = /authorization|token|signature/;
const JWT = /^(?:\w+ )?[\w-]+\.([\w-]+)\.[\w-]+$/;

/**
 * A key that is equal for two sets of headers only if they identify the same caller. Names must be in lower case.
 * With `ignoresTokens`, it is also equal if one set may be the other with renewed tokens: they differ only in tokens,
 * and any JWTs have the same subject.
 */
export function callerKey(headers: KeyHeaders, ignored?: ReadonlySet<string>, ignoresTokens = false): string {
  const identityIn = (name: string, value: string): unknown => {
    const claims = claimsIn(value);
    if (!claims) return ignoresTokens && RENEWED_HEADER.test(name) && !/^basic /i.test(value) ? null : value;
    if (ignoresTokens) return [claims.iss, claims.sub];
    return Object.entries(claims).filter(([claim]) => !PER_TOKEN_CLAIM.test(claim));
  };
  const names = Object.keys(headers).filter((name) => !PER_REQUEST_HEADER.test(name) && !ignored?.has(name));
  return JSON.stringify(names.sort().map((name) => [name, identityIn(name, headers[name] as string)]));
}

/** The issuer and subject of a JWT, or `undefined` for any other value. */
export function subjectOf(value: string): string | undefined {
  const claims = claimsIn(value);
  return claims && JSON.stringify([claims.iss, claims.sub]);
}

/** The claims of a JWT that names its subject. It is the host's own token, so its signature needs no check. */
function claimsIn(value: string): Record<string, unknown> | undefined {
  const payload = JWT.exec(value)?.[1];
  const claims = payload && jsonOrNothing(Buffer.from(payload, 'base64url').toString());
  return isRecord(claims) && claims.sub ? claims : undefined;
}
