import { checkResourceAllowed } from '@modelcontextprotocol/client';
import { messageOf, PatchbayError, quoted } from '../../../src/plugin/index.js';
import type { Challenge } from './challenge.js';
import type { Authority, IssuerMetadata } from '../formats.js';
import { MetadataReader } from './metadata.js';
import { NetworkPolicy } from '../http/network-policy.js';
import { sameIssuer, type OAuthSetup } from '../setup.js';

/** Bounds the requests that one server's list of issuers can cause. */
const MAX_ISSUERS = 5;
/** Bounds the requests for a server that lists no issuer. */
const MAX_PATHS = 3;

export interface Discovery {
  readonly authority: Authority;
  readonly scope: string | undefined;
  readonly requiresDpop: boolean;
}

/**
 * Finds a server's authorization server, and verifies the `resource` and `issuer` in the metadata. If several are
 * listed, the one in the config is preferred, and then the one that was used `last`.
 */
export async function discover(setup: OAuthSetup, challenge: Challenge, last?: Authority): Promise<Discovery> {
  const reader = new MetadataReader(setup);
  const found = await reader.ofResource(challenge.resourceMetadataUrl);
  if (!found && challenge.resourceMetadataUrl && reader.outage) throw reader.outage;
  const resource = found && ownResource(setup, found.resources);
  const listed = found?.issuers ?? [];
  const preferred = listed.find((issuer) => sameIssuer(issuer, setup.oauth.issuer ?? last?.issuer ?? ''));
  const addresses = preferred ? [preferred] : listed.slice(0, MAX_ISSUERS);
  // A server of protocol 2025-03-26 lists no issuer, and is its own authorization server.
  const [first = `${setup.address.url.origin}/`] = addresses;
  const published = await (listed.length > 0
    ? listedMetadata(reader, first, addresses)
    : unlistedMetadata(reader, last));
  if (!published && reader.outage) throw reader.outage;
  const metadata = published && (await withSafeRevocation(setup, published));
  return {
    authority: { issuer: metadata?.issuer ?? first, metadata, resource },
    scope: found?.scopes.join(' ') || undefined,
    requiresDpop: found?.requiresDpop === true,
  };
}

/** Picks the resource that covers the server's URL. A token for any other could be used against another server. */
function ownResource({ address: { url } }: OAuthSetup, resources: string[]): string | undefined {
  // Servers and configs often differ by a trailing slash.
  const requestedResource = url.origin + url.pathname.replace(/\/?$/, '/');
  const own = resources.find(
    (resource) => URL.canParse(resource) && checkResourceAllowed({ requestedResource, configuredResource: resource }),
  );
  if (own || resources.length === 0) return own;
  const problem = `Its metadata is for the resource ${quoted(resources.join(' '))}, which does not match its URL.`;
  throw new PatchbayError('AUTH_REQUIRED', `${problem} If that is the server's real address, use it as the "url".`);
}

/** Some servers list an issuer with a path that it does not have. Its origin is tried before endpoints are guessed there. */
async function listedMetadata(
  reader: MetadataReader,
  first: string,
  all: string[],
): Promise<IssuerMetadata | undefined> {
  const metadata = await firstMetadata(reader, all);
  const { origin, pathname } = new URL(first);
  const isPinned = sameIssuer(first, reader.setup.oauth.issuer ?? '');
  if (metadata || reader.outage || isPinned || pathname === '/' || origin === 'null') return metadata;
  return firstMetadata(reader, [`${origin}/`]);
}

/**
 * Looks under the server's own path, from its end upwards, and only then at the origin, whose metadata may be that of
 * another environment. An issuer in the config is tried before the origin.
 */
async function unlistedMetadata(reader: MetadataReader, last?: Authority): Promise<IssuerMetadata | undefined> {
  const { address, oauth } = reader.setup;
  const { origin, pathname } = address.url;
  const pinned = oauth.issuer && URL.canParse(oauth.issuer) ? [oauth.issuer] : [];
  const segments = pathname.split('/').filter(Boolean);
  const paths = segments.map((_, index) => `${origin}/${segments.slice(0, segments.length - index).join('/')}`);
  // A server that fails for every unknown path has already done so for its resource metadata.
  const failsForUnknownPaths = reader.outage !== undefined;
  for (const path of paths.slice(0, MAX_PATHS)) {
    const metadata = await reader.ofIssuer(path);
    // During an outage here, only an issuer that is known already will do. If there is none, the caller reports it.
    if (!metadata && reader.outage && !failsForUnknownPaths) {
      return firstMetadata(reader, pinned.length > 0 || !last ? pinned : [last.issuer]);
    }
    if (!metadata) continue;
    // The path was a guess, so the metadata may name any issuer on the server's origin.
    const { issuer } = metadata;
    if (new URL(issuer).origin === origin && sameIssuer(issuer, oauth.issuer ?? issuer)) return metadata;
    if (pinned.length === 0) throw issuerMismatch(path, issuer);
  }
  return firstMetadata(reader, [...pinned, `${origin}/`]);
}

async function firstMetadata(reader: MetadataReader, addresses: string[]): Promise<IssuerMetadata | undefined> {
  const pinned = reader.setup.oauth.issuer;
  let untrusted: IssuerMetadata | undefined;
  let mismatch: PatchbayError | undefined;
  for (const address of addresses) {
    let metadata = await reader.ofIssuer(address);
    if (!metadata) continue;
    const { issuer } = metadata;
    if (!sameIssuer(issuer, address)) {
      if (issuer !== pinned) {
        mismatch ??= issuerMismatch(address, issuer);
        continue;
      }
      // Any site can claim the pinned issuer's name, so only the issuer's own origin may say where its endpoints are.
      if (new URL(issuer).origin !== new URL(address).origin) metadata = await reader.ofIssuer(issuer);
      if (metadata?.issuer !== issuer) {
        mismatch ??= foreignMetadata(address, issuer);
        continue;
      }
    }
    if (sameIssuer(issuer, pinned ?? issuer)) return metadata;
    untrusted ??= metadata;
  }
  if (mismatch) throw reader.outage ?? mismatch;
  // The caller rejects this issuer, with a message that names both.
  return untrusted;
}

/** Checks the revocation endpoint at the login, since the server's DNS may have changed by the time of a logout. */
async function withSafeRevocation(setup: OAuthSetup, metadata: IssuerMetadata): Promise<IssuerMetadata> {
  const { issuer, revocation_endpoint: endpoint } = metadata;
  try {
    if (endpoint) await new NetworkPolicy(setup, { issuer }).check(new URL(endpoint));
    return metadata;
  } catch (error) {
    setup.context.logger.warn(`A logout will not revoke its tokens. ${messageOf(error)}`);
    return { ...metadata, revocation_endpoint: undefined };
  }
}

function issuerMismatch(address: string, issuer: string): PatchbayError {
  const problem = `Issuer mismatch: the metadata of ${quoted(address)} names the issuer ${quoted(issuer)}.`;
  const remedy = `If you trust that issuer, set "oauth.issuer" to exactly ${quoted(issuer)}.`;
  return new PatchbayError('AUTH_REQUIRED', `${problem} ${remedy}`);
}

function foreignMetadata(address: string, issuer: string): PatchbayError {
  const problem = `Issuer mismatch: ${quoted(address)} claims to be ${quoted(issuer)}, which is on another origin`;
  return new PatchbayError('AUTH_REQUIRED', `${problem} and publishes no metadata of its own.`);
}
