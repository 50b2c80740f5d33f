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

interface AccessRules {
  /** Whether the request came in on a loopback address. */
  readonly isLoopback: boolean;
  /** The host names of the gateway, besides the loopback names. */
  readonly allowedHosts?: readonly string[] | 'any';
  readonly allowedOrigins?: readonly string[];
  readonly token?: string;
}

const LOCAL_NAMES = ['localhost', '127.0.0.1', '[::1]'];
const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

export function isLoopbackAddress(address: string): boolean {
  return LOOPBACK.check(address, isIPv6(address) ? 'ipv6' : 'ipv4');
}

/** A host name or address in its URL form, without the port. */
export function hostnameOf(host: string): string | undefined {
  return URL.parse(`http://${isIPv6(host) ? `[${host}]` : host}`)?.hostname;
}

const digestOf = (text: string): Buffer => createHash('sha256').update(text).digest();

/** Throws a `Refusal` unless the headers show a client that may use the gateway. */
export function checkAccess({ host = '', origin, authorization = '' }: IncomingHttpHeaders, access: AccessRules): void {
  const { isLoopback, allowedHosts, allowedOrigins, token } = access;
  // By DNS rebinding, a web page can reach loopback under its own name. On other addresses, any name may be ours.
  const addressed = hostnameOf(host) ?? '';
  const isAnyName = allowedHosts === 'any' || (!allowedHosts && !isLoopback);
  const names = isAnyName ? LOCAL_NAMES : [...(isLoopback ? LOCAL_NAMES : []), ...(allowedHosts ?? [])];
  if (!isAnyName && !names.includes(addressed))
    throw new Refusal(403, `Invalid Host ${quoted(host)}: it is not among the gateway's allowedHosts.`);
  if (origin && !allowedOrigins?.includes(origin)) {
    const page = URL.parse(origin)?.hostname || 'no host';
    // After DNS rebinding, a page sends its own name in both headers, so equal names prove nothing without a token.
    const isOwn = isAnyName
      ? page === addressed && (token !== undefined || names.includes(page))
      : names.includes(page);
    if (!isOwn)
      throw new Refusal(403, `Invalid Origin ${quoted(origin)}: it is not among the gateway's allowedOrigins.`);
  }
  if (token === undefined) return;
  const [, given = ''] = /^Bearer +(\S+)$/i.exec(authorization) ?? [];
  if (!timingSafeEqual(digestOf(given), digestOf(token)))
    throw new Refusal(401, 'Send the gateway\'s token in the header "Authorization: Bearer <token>".');
}
