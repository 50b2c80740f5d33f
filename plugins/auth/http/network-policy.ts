import { PatchbayError, settledWithin } from '../../../src/plugin/index.js';
import { ignore } from '../../shared/errors.js';
import {
  addressesOf,
  type Guard,
  isMorePrivate,
  literalNetworkOf,
  type Network,
  networkOf,
} from '../../http/networks.js';
import { proxyFor } from '../../http/proxy.js';
import type { Authority } from '../formats.js';
import { sameIssuer, type OAuthSetup } from '../setup.js';

/** Behind a proxy, this machine's resolver may never answer. */
const LOOKUP_WAIT_MS = 2000;

/** For each connection context, the IP address at which the server last answered without a proxy. */
const serverAddresses = new WeakMap<object, string>();

export function noteServerAddress(context: object, { remoteAddress }: { readonly remoteAddress?: string }): void {
  if (remoteAddress) serverAddresses.set(context, remoteAddress);
}

const NETWORK_NAMES: Record<Network, string> = {
  local: 'this machine',
  'link-local': 'a link-local address',
  private: 'a private network',
  public: 'the internet',
};

/**
 * Protects against server-side request forgery: an OAuth URL that a server supplies may not lead to an address more
 * private than the server's own. The endpoints of an issuer in the config may be as private as that issuer.
 */
export class NetworkPolicy {
  readonly #pinned: URL | undefined;
  readonly #isPinnedAuthority: boolean;

  /** `authority` is the issuer whose metadata supplied the URLs. Omit it if the MCP server supplied them. */
  constructor(
    private readonly setup: OAuthSetup,
    authority?: Authority,
  ) {
    const { issuer = '' } = setup.oauth;
    this.#pinned = URL.parse(issuer) ?? undefined;
    this.#isPinnedAuthority = authority !== undefined && sameIssuer(authority.issuer, issuer);
  }

  /** The guard for a request's socket. A proxy resolves the host itself, so a proxied URL is checked here instead. */
  async guardFor(url: URL): Promise<Guard | undefined> {
    const { guard, secrets } = this.setup.context;
    if (!guard && proxyFor(url, secrets)) {
      await this.check(url);
      return undefined;
    }
    return async (target, address) => {
      await guard?.(target, address);
      await this.#assertAllowed(target, networkOf(address));
    };
  }

  /** Rejects if a URL resolves to a forbidden address. */
  async check(url: URL): Promise<void> {
    for (const network of await networksOf(url)) await this.#assertAllowed(url, network);
  }

  /** Like `check`, for a login page. The user's browser resolves host names, so only a literal address is checked. */
  checkPage(url: URL): Promise<void> {
    return this.#assertAllowed(url, literalNetworkOf(url) ?? 'public');
  }

  async #assertAllowed(url: URL, network: Network): Promise<void> {
    const pinned = this.#pinned;
    if (network === 'public' || url.origin === pinned?.origin) return;
    if (!isMorePrivate(network, await this.#serverNetwork())) return;
    if (pinned && this.#isPinnedAuthority && !isMorePrivate(network, await this.#networkOfHost(pinned))) return;
    const problem = `OAuth would go to ${url.origin}, on ${NETWORK_NAMES[network]}, which is more private than the server.`;
    throw new PatchbayError('INVALID_CONFIG', `${problem} If that is its authorization server, set "oauth.issuer".`);
  }

  /** Uses the address that actually answered, since the server's DNS could return another at the next look-up. */
  async #serverNetwork(): Promise<Network> {
    const address = serverAddresses.get(this.setup.context);
    return address === undefined ? this.#networkOfHost(this.setup.address.url) : networkOf(address);
  }

  /** The least private of a host's networks. Behind a proxy, a loopback name refers to the proxy's machine. */
  async #networkOfHost(url: URL): Promise<Network> {
    const networks = await networksOf(url);
    const network = networks.reduce((a, b) => (isMorePrivate(a, b) ? b : a), networks[0] ?? 'public');
    return network === 'local' && proxyFor(url, this.setup.context.secrets) ? 'public' : network;
  }
}

/** Empty if the name cannot be resolved here. */
async function networksOf(url: URL): Promise<Network[]> {
  const literal = literalNetworkOf(url);
  if (literal) return [literal];
  let networks: Network[] = [];
  const resolving = addressesOf(url).then(
    (found) => (networks = found.map(({ address }) => networkOf(address))),
    ignore,
  );
  await settledWithin(resolving, LOOKUP_WAIT_MS);
  return networks;
}
