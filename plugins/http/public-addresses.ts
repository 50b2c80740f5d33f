import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';

/** Azure serves a virtual machine's own configuration here, although the address is in a public range. */
const AZURE_PLATFORM_ADDRESS = '168.63.129.16';
/** IPv4-mapped, and the well-known prefix of NAT64. */
const IPV4_CARRIERS = ['::ffff:0:0/96', '64:ff9b::/96'];
/** The rest of IPv6 is local, special or not yet assigned. */
const GLOBAL_IPV6 = '2000::/3';

/**
 * The default guard for servers that tenants supply: whether `address` is a public unicast IP address. One that stands
 * for an IPv4 address, mapped or through NAT64, is judged by that address. 6to4 and Teredo are refused.
 */
export function publicAddressesOnly({ address }: { readonly address: string }): boolean {
  const { IPv4, IPv6 } = ipaddr;
  if (isIP(address) === 4) return IPv4.parse(address).range() === 'unicast' && address !== AZURE_PLATFORM_ADDRESS;
  // Parsing as a URL refuses a zone and converts to hex. The library would read `::1.2.3.4` as IPv4-mapped.
  const hex = isIP(address) === 6 && URL.parse(`http://[${address}]`)?.hostname.slice(1, -1);
  if (!hex) return false;

  const parsed = IPv6.parse(hex);
  const isIn = (network: string): boolean => parsed.match(IPv6.parseCIDR(network));
  const endsPublic = publicAddressesOnly({ address: parsed.toByteArray().slice(12).join('.') });
  if (IPV4_CARRIERS.some(isIn)) return endsPublic;
  const isIsatap = parsed.parts[5] === 0x5efe;
  return isIn(GLOBAL_IPV6) && parsed.range() === 'unicast' && (endsPublic || !isIsatap);
}
