import {
  createPrivateKeyJwtAuth,
  fetchToken,
  type OAuthClientProvider,
  type OAuthTokens,
  selectClientAuthMethod,
} from '@modelcontextprotocol/client';
import { dpopSession } from './dpop.js';
import type { Authority, Grant, GrantRequest, OAuthClient } from '../formats.js';
import { unionOf } from '../scopes.js';
import { lenientFetch } from '../http/lenient-fetch.js';
import { assertionFetch } from '../http/oauth-fetch.js';
import { addSecretsOf, type OAuthSetup } from '../setup.js';

/** A token is renewed this long before it expires, or after nine tenths of its life if that is later. */
const RENEW_EARLY_MS = 30_000;
const JWT_BEARER = 'urn:ietf:params:oauth:grant-type:jwt-bearer';

/** Fields that are `undefined` or empty are left out. */
type FormFields = Record<string, string | undefined>;

/**
 * Requests tokens. Pass no `signal` if `fields` hold a single-use code or token: the issuer may already have consumed
 * it, so the response must be awaited and saved.
 */
export async function requestTokens(
  setup: OAuthSetup,
  request: GrantRequest,
  fields: FormFields,
  signal?: AbortSignal,
): Promise<Grant> {
  const { authority, dpopKey } = request;
  const client = clientOf(setup, request);
  const dpop = dpopKey && (await dpopSession(dpopKey));
  const provider: Partial<OAuthClientProvider> = {
    clientMetadata: { redirect_uris: [] },
    clientInformation: () => (client.client_id ? client : undefined),
    addClientAuthentication: signerOf(setup),
    dpop: () => dpop,
    prepareTokenRequest: () => formOf({ resource: resourceParameter(setup, authority), ...fields }),
  };
  addSecretsOf(setup, request);
  const options = { metadata: authority.metadata, fetchFn: lenientFetch(setup, authority, signal) };
  return grantOf(setup, request, await fetchToken(provider as OAuthClientProvider, authority.issuer, options));
}

export async function requestClientTokens(setup: OAuthSetup, request: GrantRequest): Promise<Grant> {
  const { oauth, context } = setup;
  const { authority, scope } = request;
  const fetch = assertionFetch(setup);
  const resource = resourceOf(setup, authority);
  const assertion = await oauth.assertion?.({ issuer: authority.issuer, resource, scope, fetch });
  if (assertion) context.secrets.add(assertion);
  const fields = { grant_type: oauth.assertion ? JWT_BEARER : 'client_credentials', assertion, scope };
  return requestTokens(setup, request, fields, context.signal);
}

/** Posts a form to another of the issuer's endpoints, with the client's credentials as at the token endpoint. */
export async function postAsClient(
  setup: OAuthSetup,
  request: GrantRequest,
  { endpoint, fields, signal }: { endpoint: string; fields: FormFields; signal: AbortSignal },
): Promise<Response> {
  const { metadata } = request.authority;
  const client = clientOf(setup, request);
  const method = selectClientAuthMethod(client, metadata?.token_endpoint_auth_methods_supported ?? []);
  const headers = new Headers({ 'content-type': 'application/x-www-form-urlencoded', accept: 'application/json' });
  const body = formOf(fields);
  if (method === 'client_secret_basic') {
    headers.set('authorization', `Basic ${btoa(`${client.client_id}:${client.client_secret}`)}`);
  } else {
    if (client.client_id) body.set('client_id', client.client_id);
    if (method === 'client_secret_post' && client.client_secret) body.set('client_secret', client.client_secret);
  }
  addSecretsOf(setup, request);
  await signerOf(setup)?.(headers, body, endpoint, metadata);
  return lenientFetch(setup, request.authority, signal)(endpoint, { method: 'POST', headers, body });
}

/** The value of the `resource` parameter, unless the config turns it off. */
export function resourceParameter(setup: OAuthSetup, authority: Authority): string | undefined {
  return setup.oauth.resource === false ? undefined : resourceOf(setup, authority);
}

/** With no resource metadata, it is the server's URL. The query is left out, since it may hold a key. */
function resourceOf({ address: { url } }: OAuthSetup, { resource }: Authority): string {
  return resource ?? url.origin + (url.pathname === '/' ? '' : url.pathname);
}

export function clientOf({ oauth }: OAuthSetup, { client }: GrantRequest): OAuthClient {
  return client ?? { client_id: oauth.clientId ?? '', client_secret: oauth.clientSecret || undefined };
}

function signerOf({ oauth }: OAuthSetup): OAuthClientProvider['addClientAuthentication'] {
  const { privateKey, algorithm: alg = 'RS256', clientId = '' } = oauth;
  return privateKey ? createPrivateKeyJwtAuth({ issuer: clientId, subject: clientId, privateKey, alg }) : undefined;
}

function formOf(fields: FormFields): URLSearchParams {
  return new URLSearchParams(Object.entries(fields).filter((field): field is [string, string] => Boolean(field[1])));
}

function grantOf(setup: OAuthSetup, { authority, client, scope, dpopKey }: GrantRequest, tokens: OAuthTokens): Grant {
  const lifeMs = (tokens.expires_in ?? 0) * 1000;
  const grant = {
    entry: setup.context.name,
    authority,
    client,
    clientId: setup.oauth.clientId,
    pinnedIssuer: setup.oauth.issuer,
    accessToken: tokens.access_token,
    refreshToken: tokens.refresh_token,
    renewAt: lifeMs > 0 ? Date.now() + Math.max(lifeMs - RENEW_EARLY_MS, lifeMs * 0.9) : undefined,
    scope: unionOf(scope, tokens.scope),
    grantedScope: tokens.scope,
    dpopKey: tokens.token_type.toLowerCase() === 'dpop' ? dpopKey : undefined,
  };
  addSecretsOf(setup, grant);
  return grant;
}
