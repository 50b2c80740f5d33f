import type { JsonWebKey } from 'node:crypto';
import {
  computeScopeUnion,
  createPrivateKeyJwtAuth,
  exchangeAuthorization,
  fetchToken,
  type OAuthClientInformationMixed,
  type OAuthClientProvider,
  type OAuthTokens,
  refreshAuthorization,
  selectClientAuthMethod,
} from '@modelcontextprotocol/client';
import { dpopSession } from './dpop.js';
import type { Grant } from './formats.js';
import { oauthFetch } from './oauth-fetch.js';
import { repairingFetch } from './repairs.js';
import type { Setup } from './setup.js';

/** A token is renewed this long before it expires, or after nine tenths of its life if that is later. */
const RENEW_EARLY_MS = 30_000;
const REVOKE_MS = 5000;
const JWT_BEARER = 'urn:ietf:params:oauth:grant-type:jwt-bearer';

/** What a grant is asked for with. */
export type Terms = Pick<Grant, 'authority' | 'client' | 'scope' | 'dpopKey'>;

export interface AuthorizationCode {
  readonly authorizationCode: string;
  readonly codeVerifier: string;
  readonly redirectUri: string;
  readonly iss: string | undefined;
}

export async function redeemCode(setup: Setup, terms: Terms, code: AuthorizationCode): Promise<Grant> {
  const request = await requestFor(setup, terms, setup.context.signal);
  return grantOf(setup, terms, await exchangeAuthorization(terms.authority.issuer, { ...request, ...code }));
}

/** A close does not stop it: the old token may be spent already, and the new one must be saved. */
export async function refresh(setup: Setup, grant: Grant, refreshToken: string): Promise<Grant> {
  const request = await requestFor(setup, grant);
  return grantOf(setup, grant, await refreshAuthorization(grant.authority.issuer, { ...request, refreshToken }));
}

/** Client credentials, or an assertion. */
export async function grantToClient(setup: Setup, terms: Terms): Promise<Grant> {
  const { authority, scope } = terms;
  const { issuer, resource = setup.address.url.href } = authority;
  const request = await requestFor(setup, terms, setup.context.signal);
  const fetch = oauthFetch(setup, setup.context.signal);
  const assertion = await setup.oauth.assertion?.({ issuer, resource, scope, fetch });
  if (assertion) setup.context.secrets.add(assertion);
  const grant = setup.oauth.assertion ? { grant_type: JWT_BEARER, assertion } : { grant_type: 'client_credentials' };
  const provider: Partial<OAuthClientProvider> = {
    clientMetadata: { redirect_uris: [] },
    clientInformation: () => (request.clientInformation.client_id ? request.clientInformation : undefined),
    addClientAuthentication: request.addClientAuthentication,
    dpop: () => request.dpop,
    prepareTokenRequest: () => new URLSearchParams({ ...grant, ...(scope && { scope }) } as Record<string, string>),
  };
  return grantOf(setup, terms, await fetchToken(provider as OAuthClientProvider, issuer, request));
}

/** Tells the authorization server that a grant is over, if it has an endpoint for that (RFC 7009). */
export async function revoke(setup: Setup, grant: Grant): Promise<void> {
  const request = await requestFor(setup, grant, AbortSignal.timeout(REVOKE_MS));
  const { metadata, clientInformation: client } = request;
  const endpoint = metadata && 'revocation_endpoint' in metadata ? metadata.revocation_endpoint : undefined;
  if (typeof endpoint !== 'string') return;
  const headers = new Headers({ 'content-type': 'application/x-www-form-urlencoded' });
  const body = new URLSearchParams({ token: grant.refreshToken ?? grant.accessToken });
  const method = selectClientAuthMethod(client, metadata?.token_endpoint_auth_methods_supported ?? []);
  if (method === 'client_secret_basic') {
    headers.set('authorization', `Basic ${btoa(`${client.client_id}:${client.client_secret}`)}`);
  } else {
    body.set('client_id', client.client_id);
    if (method === 'client_secret_post' && client.client_secret) body.set('client_secret', client.client_secret);
  }
  await request.addClientAuthentication?.(headers, body, endpoint, metadata);
  const { ok, status } = await request.fetchFn(endpoint, { method: 'POST', headers, body });
  if (!ok) throw new Error(`The authorization server answered HTTP ${status}.`);
}

export function clientOf({ oauth }: Setup, { client }: Pick<Terms, 'client'>): OAuthClientInformationMixed {
  return client ?? { client_id: oauth.clientId ?? '', client_secret: oauth.clientSecret || undefined };
}

export function addSecretsOf({ context }: Setup, { accessToken, refreshToken, client }: Partial<Grant>): void {
  for (const secret of [accessToken, refreshToken, client?.client_secret]) if (secret) context.secrets.add(secret);
}

async function requestFor(setup: Setup, terms: Terms, signal?: AbortSignal) {
  const { privateKey, algorithm: alg = 'RS256', clientId = '' } = setup.oauth;
  const signer = privateKey && createPrivateKeyJwtAuth({ issuer: clientId, subject: clientId, privateKey, alg });
  addSecretsOf(setup, terms);
  return {
    metadata: terms.authority.metadata,
    resource: terms.authority.resource,
    clientInformation: clientOf(setup, terms),
    addClientAuthentication: signer || undefined,
    dpop: terms.dpopKey && (await dpopSession(terms.dpopKey)),
    fetchFn: repairingFetch(setup, signal),
  };
}

function grantOf(setup: Setup, { authority, client, scope, dpopKey }: Terms, tokens: OAuthTokens): Grant {
  const lifeMs = (tokens.expires_in ?? 0) * 1000;
  const boundKey: JsonWebKey | undefined = tokens.token_type.toLowerCase() === 'dpop' ? dpopKey : undefined;
  const grant = {
    authority,
    client,
    accessToken: tokens.access_token,
    refreshToken: tokens.refresh_token,
    renewAt: lifeMs > 0 ? Date.now() + Math.max(lifeMs - RENEW_EARLY_MS, lifeMs * 0.9) : undefined,
    scope: computeScopeUnion(scope, tokens.scope),
    dpopKey: boundKey,
  };
  addSecretsOf(setup, grant);
  return grant;
}
