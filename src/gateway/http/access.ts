import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { BlockList, isIPv6 } from 'node:net';
import { RpcError } from '../../rpc/rpc-error.js';
import { quoted } from '../../support/text/text.js';
import { REFUSED } from '../session/parsing.js';

/** An error that is sent with an HTTP status of its own. */
export class Refusal extends RpcError {
  constructor(
    readonly status: number,
    message: string,
    code = REFUSED,
  ) {
    super(code, message);
  }
}

export interface AccessRules {
  /** Whether the request came in on a loopback address. */
  readonly isLoopback: boolean;
  /** The host names of the gateway, besides the loopback names. */
  readonly allowedHosts?: readonly string[] | 'any';
  readonly allowedOrigins?: readonly string[];
  readonly token?: string;
  /** The host name of `auth.resource`. It is set only where each request needs an access token. */
  readonly resourceHost?: string;
}

const LOCAL_NAMES = ['localhost', '127.0.0.1', '[::1]'];
const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

export function isLoopbackAddress(address: string): boolean {
  // The list takes several microseconds, for each request.
  return address === '127.0.0.1' || LOOPBACK.check(address, isIPv6(address) ? 'ipv6' : 'ipv4');
}

/** A host name or address in its URL form, without the port. */
export function hostnameOf(host: string): string | undefined {
  return URL.parse(`http://${isIPv6(host) ? `[${host}]` : host}`)?.hostname;
}

const digestOf = (text: string): Buffer => createHash('sha256').update(text).digest();

export function bearerTokenOf({ authorization = '' }: IncomingHttpHeaders): string | undefined {
  return /^Bearer +(\S+)$/i.exec(authorization)?.[1];
}

/** Throws a `Refusal` unless the headers show a client that may use the gateway. */
export function checkAccess(headers: IncomingHttpHeaders, access: AccessRules): void {
  const { host = '', origin } = headers;
  const { isLoopback, allowedHosts, allowedOrigins, token, resourceHost } = access;
  // By DNS rebinding, a web page can reach loopback under its own name. On other addresses, any name may be ours.
  const addressed = hostnameOf(host) ?? '';
  const isAnyName = allowedHosts === 'any' || (!allowedHosts && !isLoopback);
  const names = isAnyName ? LOCAL_NAMES : [...(isLoopback ? LOCAL_NAMES : []), ...(allowedHosts ?? [])];
  if (!isAnyName && !names.includes(addressed) && addressed !== resourceHost)
    throw new Refusal(403, `Invalid Host ${quoted(host)}: it is not among the gateway's allowedHosts.`);
  if (origin && !allowedOrigins?.includes(origin)) {
    const page = URL.parse(origin)?.hostname || 'no host';
    // After DNS rebinding, a page sends its own name in both headers, so equal names prove nothing without a token.
    const needsToken = token !== undefined || resourceHost !== undefined;
    const isOwn = isAnyName ? page === addressed && (needsToken || names.includes(page)) : names.includes(page);
    if (!isOwn && page !== resourceHost)
      throw new Refusal(403, `Invalid Origin ${quoted(origin)}: it is not among the gateway's allowedOrigins.`);
  }
  if (token === undefined) return;
  if (!timingSafeEqual(digestOf(bearerTokenOf(headers) ?? ''), digestOf(token)))
    throw new Refusal(401, 'Send the gateway\'s token in the header "Authorization: Bearer <token>".');
}
