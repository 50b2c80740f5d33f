import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { BlockList, isIP } from 'node:net';
import { type ConnectionContext, messageOf, PatchbayError } from '../../src/plugin/index.js';
import { isRefusal } from './failures.js';
import { publicAddressesOnly } from './public-addresses.js';

export type Guard = NonNullable<ConnectionContext['guard']>;

/** From the most private to the least. `local` is this machine. */
const NETWORKS = ['local', 'link-local', 'private', 'public'] as const;
export type Network = (typeof NETWORKS)[number];

/** Loopback, and the unspecified addresses, which also lead to this machine. */
const isLocal = subnets('127.0.0.0/8', '0.0.0.0/8', '::/127');
/** Includes the NAT64 form, and the metadata services outside that range: Azure's, Alibaba's and AWS's on IPv6. */
const isLinkLocal = subnets(
  '169.254.0.0/16',
  'fe80::/10',
  '64:ff9b::a9fe:0/112',
  '168.63.129.16/32',
  '100.100.100.200/32',
  'fd00:ec2::254/128',
);

/** Returns a predicate for addresses in any of the subnets. An IPv4 subnet includes its IPv4-mapped addresses. */
export function subnets(...cidrs: string[]): (address: string) => boolean {
  const familyOf = (address: string): 'ipv4' | 'ipv6' => (isIP(address) === 4 ? 'ipv4' : 'ipv6');
  const list = new BlockList();
  for (const [address = '', bits] of cidrs.map((cidr) => cidr.split('/'))) {
    list.addSubnet(address, Number(bits), familyOf(address));
  }
  return (address) => list.check(address, familyOf(address));
}

export const withoutBrackets = (host: string): string => host.replace(/^\[|\]$/g, '');
export const isLocalName = (host: string): boolean => /(^|\.)localhost\.?$/.test(host);
export const isMorePrivate = (a: Network, b: Network): boolean => NETWORKS.indexOf(a) < NETWORKS.indexOf(b);

export function networkOf(ip: string): Network {
  const address = ip.replace(/%.*/, '');
  if (isLocal(address)) return 'local';
  if (isLinkLocal(address)) return 'link-local';
  return publicAddressesOnly({ address }) ? 'public' : 'private';
}

/** The network of a URL whose host needs no resolver: an IP address, or a name under `localhost`. */
export function literalNetworkOf({ hostname }: URL): Network | undefined {
  const host = withoutBrackets(hostname);
  if (isLocalName(host)) return 'local';
  return isIP(host) ? networkOf(host) : undefined;
}

/** Names under `localhost` mean this machine (RFC 6761), but many resolvers fail on them or ask a DNS server. */
export function addressesOf({ hostname }: URL): Promise<LookupAddress[]> {
  return lookup(isLocalName(hostname) ? 'localhost' : withoutBrackets(hostname), { all: true });
}

/** Resolves a URL's host once, and returns the addresses that the guard allows. Rejects if there are none. */
export async function allowedAddresses(url: URL, guard: Guard): Promise<LookupAddress[]> {
  const found = await addressesOf(url);
  const verdicts = await Promise.allSettled(found.map(async ({ address }) => guard(new URL(url), address)));
  const allowed = found.filter((_, index) => verdicts[index]?.status === 'fulfilled');
  if (allowed.length > 0) return allowed;
  const cause: unknown = verdicts.find((verdict) => verdict.status === 'rejected')?.reason;
  if (isRefusal(cause)) throw cause;
  throw new PatchbayError('INVALID_CONFIG', `The guard does not allow ${url.origin}: ${messageOf(cause)}`, { cause });
}
