import type { RequestOptions } from 'node:http';
import { isIP } from 'node:net';
import { urlToHttpOptions } from 'node:url';
import { PatchbayError, type Secrets } from '../../src/plugin/index.js';
import { basicCredentials, type HeaderMap } from './address.js';
import { literalNetworkOf, subnets, withoutBrackets } from './networks.js';

export interface Proxy {
  /** For messages. It holds no credentials. */
  readonly origin: string;
  readonly options: RequestOptions;
  readonly headers: HeaderMap;
}

export const isSecure = ({ protocol }: URL): boolean => protocol === 'https:' || protocol === 'wss:';
const portOf = (url: URL): string => url.port || (isSecure(url) ? '443' : '80');
const variable = (name: string): string => (process.env[name.toLowerCase()] || process.env[name] || '').trim();

/** The proxy that the environment names for a URL, by curl's rules. This machine is always reached directly. */
export function proxyFor(target: URL, secrets: Secrets): Proxy | undefined {
  const ofScheme = isSecure(target) ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const name = variable(ofScheme) ? ofScheme : 'ALL_PROXY';
  const value = variable(name);
  const exemptions = variable('NO_PROXY').toLowerCase();
  if (!value || literalNetworkOf(target) === 'local') return undefined;
  if (exemptions.split(/[\s,]+/).some((entry) => exempts(entry, target))) return undefined;
  const url = URL.parse(value.includes('://') ? value : `http://${value}`);
  if (!url || !/^https?:$/.test(url.protocol)) {
    // Going direct would send the request by a route that the user has ruled out.
    const problem = `${name} must be an http:// or https:// URL${/^socks/i.test(value) ? ': SOCKS is not supported' : ''}.`;
    const remedy = `Set ${ofScheme} to an HTTP proxy, or add ${target.hostname} to NO_PROXY to reach it directly.`;
    throw new PatchbayError('INVALID_CONFIG', `${problem} ${remedy}`);
  }
  const credentials = basicCredentials(url);
  if (credentials) for (const secret of [url.href, credentials]) secrets.add(secret);
  const { protocol, hostname, port } = urlToHttpOptions(url);
  // Node would take the name to verify from the Host header, which is the target's.
  const options = { protocol, hostname, port, servername: isIP(hostname ?? '') ? '' : hostname };
  return { origin: url.origin, options, headers: credentials ? { 'proxy-authorization': credentials } : {} };
}

/** An entry is `*`, a host with its subdomains, either with a port, or a network such as `10.0.0.0/8`. */
function exempts(entry: string, target: URL): boolean {
  const host = withoutBrackets(target.hostname);
  const [, network = '', bits] = /^(.+)\/(\d+)$/.exec(entry) ?? [];
  if (bits !== undefined) return isInNetwork(host, network, Number(bits));
  const [, name = entry, port = portOf(target)] = isIP(entry) ? [] : (/^(.+):(\d+)$/.exec(entry) ?? []);
  const domain = withoutBrackets(name).replace(/^\*?\./, '');
  return port === portOf(target) && (domain === '*' || host === domain || host.endsWith(`.${domain}`));
}

function isInNetwork(host: string, network: string, bits: number): boolean {
  const version = isIP(host);
  if (version === 0 || version !== isIP(network) || bits > (version === 4 ? 32 : 128)) return false;
  return subnets(`${network}/${bits}`)(host);
}
