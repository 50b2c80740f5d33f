import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { localhostAllowedHostnames, validateHostHeader, validateOriginHeader } from '@modelcontextprotocol/server';

/** An HTTP request that is answered with a status and goes no further. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly rpcCode = -32000,
  ) {
    super(message);
  }
}

export interface Access {
  /** The gateway's own name, as it stands in a URL. */
  readonly hostname: string;
  readonly isLoopback: boolean;
  readonly token: string | undefined;
}

const digestOf = (text: string): Buffer => createHash('sha256').update(text).digest();

/** Throws a `Refusal` unless the headers show a client that may use the gateway. */
export function checkAccess(headers: IncomingHttpHeaders, { hostname, isLoopback, token }: Access): void {
  // A web page can reach loopback under a name of its own. Elsewhere our names are unknown, and the token stops it.
  const asAddressed = URL.parse(`http://${headers.host ?? ''}`)?.hostname ?? '';
  const names = isLoopback ? [...localhostAllowedHostnames(), hostname] : [asAddressed];
  for (const check of [validateHostHeader(headers.host, names), validateOriginHeader(headers.origin, names)]) {
    if (!check.ok) throw new Refusal(403, check.message);
  }
  if (token === undefined) return;
  const [, given = ''] = /^Bearer +(\S+)$/i.exec(headers.authorization ?? '') ?? [];
  if (!timingSafeEqual(digestOf(given), digestOf(token)))
    throw new Refusal(401, 'Send the gateway\'s token in the header "Authorization: Bearer <token>".');
}
