import { buildDiscoveryUrls, LATEST_PROTOCOL_VERSION, OAuthError } from '@modelcontextprotocol/client';
import { isRecord, jsonOrNothing } from '../../../src/plugin/index.js';
import { isOutageStatus } from '../http/failures.js';
import type { IssuerMetadata, JsonObject } from '../formats.js';
import { oauthFetch } from '../http/oauth-fetch.js';
import type { OAuthSetup } from '../setup.js';

const MAX_REDIRECTS = 5;
const HEADERS = { accept: 'application/json', 'mcp-protocol-version': LATEST_PROTOCOL_VERSION };

/** Members that only Entra publishes, and its login hosts, for a server that publishes metadata on Entra's behalf. */
const ENTRA_MEMBERS = [
  'tenant_region_scope',
  'cloud_instance_name',
  'cloud_graph_host_name',
  'msgraph_host',
  'rbac_url',
];
const ENTRA_HOSTS = /^login\.(microsoftonline\.(com|us)|partner\.microsoftonline\.cn|windows\.net)$|\.ciamlogin\.com$/;

/** The members of protected resource metadata (RFC 9728) that are used. */
interface ResourceMetadata {
  readonly resources: string[];
  readonly issuers: string[];
  readonly scopes: string[];
  readonly requiresDpop: boolean;
}

/** Fetches metadata documents. Only the members that are used have to be present and valid. */
export class MetadataReader {
  /** Set when a URL has answered with a temporary failure, so a document that was not found may still exist. */
  outage: OAuthError | undefined;

  constructor(readonly setup: OAuthSetup) {}

  /** `named` is the URL in the server's challenge. The well-known URLs are tried after it. */
  async ofResource(named: URL | undefined): Promise<ResourceMetadata | undefined> {
    const { origin, pathname, search } = this.setup.address.url;
    const root = `${origin}/.well-known/oauth-protected-resource`;
    const urls = [...(named ? [named.href] : []), root + pathname.replace(/\/$/, '') + search, root];
    const found = await this.#first(urls, (members) => Boolean(members.resource ?? members.authorization_servers));
    if (!found) return undefined;
    return {
      resources: textsOf(found.resource) ?? [],
      issuers: textsOf(found.authorization_servers)?.filter((issuer) => URL.canParse(issuer)) ?? [],
      scopes: textsOf(found.scopes_supported) ?? [],
      requiresDpop: found.dpop_bound_access_tokens_required === true,
    };
  }

  /** Authorization server metadata (RFC 8414) or OpenID Connect discovery, from any of their well-known URLs. */
  async ofIssuer(address: string): Promise<IssuerMetadata | undefined> {
    const { origin, pathname } = new URL(address);
    // Some servers append RFC 8414's path to their own, as OpenID Connect does.
    const appended = `${origin}${pathname.replace(/\/$/, '')}/.well-known/oauth-authorization-server`;
    const urls = [...buildDiscoveryUrls(address).map(({ url }) => url.href), appended];
    const found = await this.#first(urls, (members) => Boolean(members.issuer ?? members.token_endpoint));
    if (!found) return undefined;
    const missing = ['issuer', 'token_endpoint'].find((name) => !urlOf(found[name]));
    if (missing) throw new Error(`The metadata of ${address} has no valid "${missing}".`);
    return {
      issuer: found.issuer,
      token_endpoint: found.token_endpoint,
      authorization_endpoint: urlOf(found.authorization_endpoint),
      device_authorization_endpoint: urlOf(found.device_authorization_endpoint),
      registration_endpoint: urlOf(found.registration_endpoint),
      revocation_endpoint: urlOf(found.revocation_endpoint),
      scopes_supported: textsOf(found.scopes_supported),
      response_types_supported: textsOf(found.response_types_supported) ?? ['code'],
      code_challenge_methods_supported: textsOf(found.code_challenge_methods_supported),
      token_endpoint_auth_methods_supported: textsOf(found.token_endpoint_auth_methods_supported),
      client_id_metadata_document_supported: found.client_id_metadata_document_supported === true,
      authorization_response_iss_parameter_supported: found.authorization_response_iss_parameter_supported === true,
      isEntra:
        ENTRA_MEMBERS.some((name) => name in found) ||
        ENTRA_HOSTS.test(URL.parse(String(found.authorization_endpoint))?.hostname ?? ''),
    } as IssuerMetadata;
  }

  /** Rejects on a network failure or a blocked address, since those do not show whether a document exists. */
  async #first(urls: string[], isWanted: (members: JsonObject) => boolean): Promise<JsonObject | undefined> {
    for (const url of new Set(urls)) {
      const response = await this.#get(new URL(url));
      // Many web servers answer any path with an HTML page.
      const members = response.ok ? jsonOrNothing(await response.text()) : undefined;
      if (isRecord(members) && isWanted(members)) return members;
      if (isOutageStatus(response.status)) {
        const { origin, pathname } = new URL(url);
        this.outage ??= new OAuthError('temporarily_unavailable', `HTTP ${response.status} from ${origin}${pathname}`);
      }
    }
    return undefined;
  }

  async #get(url: URL, redirects = 0): Promise<Response> {
    const response = await oauthFetch(this.setup, this.setup.context.signal)(url, { headers: HEADERS });
    const location = response.status >= 300 && response.status < 400 ? response.headers.get('location') : null;
    const target = location ? URL.parse(location, url.href) : null;
    const isSameSite = target && [url.origin, `https://${url.host}`].includes(target.origin);
    return isSameSite && redirects < MAX_REDIRECTS ? this.#get(target, redirects + 1) : response;
  }
}

export function urlOf(value: unknown): string | undefined {
  return typeof value === 'string' && URL.canParse(value) ? value : undefined;
}

/** Reads a list of strings. Some servers write a single string instead. */
function textsOf(value: unknown): string[] | undefined {
  const texts = [value].flat().filter((item): item is string => typeof item === 'string' && item !== '');
  return texts.length > 0 ? texts : undefined;
}
