import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { BlockList, isIPv6 } from 'node:net';
import { PatchbayError } from '../../contracts/errors.js';
import { quoted } from '../../support/text/text.js';
import { REFUSED, RpcError } from '../session/json-rpc.js';

/** An HTTP request that is answered with a status and goes no further. */
export class Refusal extends RpcError {
  constructor(
    readonly status: number,
    message: string,
    code = REFUSED,
  ) {
    super(code, message);
  }
}

export interface Access {
  /** Whether the request came in on a loopback address. */
  readonly isLoopback: boolean;
  /** The names that the gateway goes by, beside `localhost` and its like. */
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

/** A name or address as it stands in a URL, without its port. */
export function hostnameOf(host: string): string | undefined {
  return URL.parse(`http://${isIPv6(host) ? `[${host}]` : host}`)?.hostname;
}

export function invalidSetting(problem: string, cause?: unknown): PatchbayError {
  return new PatchbayError('INVALID_CONFIG', `The gateway ${problem}.`, { cause });
}

const digestOf = (text: string): Buffer => createHash('sha256').update(text).digest();

/** Throws a `Refusal` unless the headers show a client that may use the gateway. */
export function checkAccess({ host = '', origin, authorization = '' }: IncomingHttpHeaders, access: Access): void {
  const { isLoopback, allowedHosts, allowedOrigins, token } = access;
  // A web page can reach loopback under a name of its own. Elsewhere, our names are unknown unless they are given.
  const addressed = hostnameOf(host) ?? '';
  const isAnyName = allowedHosts === 'any' || (!allowedHosts && !isLoopback);
  const names = isAnyName ? LOCAL_NAMES : [...(isLoopback ? LOCAL_NAMES : []), ...(allowedHosts ?? [])];
  if (!isAnyName && !names.includes(addressed))
    throw new Refusal(403, `Invalid Host ${quoted(host)}: it is not among the gateway's allowedHosts.`);
  if (origin && !allowedOrigins?.includes(origin)) {
    const page = URL.parse(origin)?.hostname || 'no host';
    // A page that has pointed its own name at this address sends that name in both headers. It lacks only the token.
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
