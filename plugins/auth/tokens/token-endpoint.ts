import {
  fetchToken,
  type OAuthClientProvider,
  type OAuthTokens,
  parseErrorResponse,
} from '@modelcontextprotocol/client';
import { asClient } from './client-authentication.js';
import { dpopSession } from './dpop.js';
import type { Authority, AuthMethod, Grant, GrantRequest } from '../formats.js';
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
  const dpop = dpopKey && (await dpopSession(dpopKey));
  const options = { metadata: authority.metadata, fetchFn: lenientFetch(setup, authority, signal) };
  addSecretsOf(setup, request);
  return asClient(setup, request, async (addClientAuthentication, authMethod) => {
    const provider: Partial<OAuthClientProvider> = {
      clientMetadata: { redirect_uris: [] },
      clientInformation: () => undefined,
      addClientAuthentication,
      dpop: () => dpop,
      prepareTokenRequest: () => formOf({ resource: resourceParameter(setup, authority), ...fields }),
    };
    const tokens = await fetchToken(provider as OAuthClientProvider, authority.issuer, options);
    return grantOf(setup, { ...request, authMethod }, tokens);
  });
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
export function postAsClient(
  setup: OAuthSetup,
  request: GrantRequest,
  { endpoint, form, signal }: { endpoint: string; form: URLSearchParams; signal: AbortSignal },
): Promise<{ text: string; authMethod?: AuthMethod }> {
  const { authority } = request;
  addSecretsOf(setup, request);
  return asClient(setup, request, async (authenticate, authMethod) => {
    const headers = new Headers({ 'content-type': 'application/x-www-form-urlencoded', accept: 'application/json' });
    const body = new URLSearchParams(form);
    await authenticate(headers, body, endpoint, authority.metadata);
    const response = await lenientFetch(setup, authority, signal)(endpoint, { method: 'POST', headers, body });
    if (!response.ok) throw await parseErrorResponse(response);
    return { text: await response.text(), authMethod };
  });
}

/** The value of the `resource` parameter, unless the config turns it off. */
export function resourceParameter(setup: OAuthSetup, authority: Authority): string | undefined {
  return setup.oauth.resource === false ? undefined : resourceOf(setup, authority);
}

/** With no resource metadata, it is the server's URL. The query is left out, since it may hold a key. */
function resourceOf({ address: { url } }: OAuthSetup, { resource }: Authority): string {
  return resource ?? url.origin + (url.pathname === '/' ? '' : url.pathname);
}

export function formOf(fields: FormFields): URLSearchParams {
  return new URLSearchParams(Object.entries(fields).filter((field): field is [string, string] => Boolean(field[1])));
}

function grantOf(setup: OAuthSetup, request: GrantRequest, tokens: OAuthTokens): Grant {
  const { authority, client, scope, dpopKey, authMethod, isIssuerUnconfirmed } = request;
  const lifeMs = (tokens.expires_in ?? 0) * 1000;
  const grant = {
    entry: setup.context.name,
    authority,
    client,
    authMethod,
    isIssuerUnconfirmed,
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
