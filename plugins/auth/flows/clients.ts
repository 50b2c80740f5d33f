import {
  type OAuthClientMetadata,
  registerClient,
  resolveClientMetadata,
  validateClientMetadataUrl,
} from '@modelcontextprotocol/client';
import { messageOf, PACKAGE_INFO, PatchbayError } from '../../../src/plugin/index.js';
import type { AccountRecords } from '../tokens/account-records.js';
import type { Authority, GrantRequest, OAuthClient } from '../formats.js';
import { accessScopes, includesScopes, OFFLINE_ACCESS } from '../scopes.js';
import { lenientFetch } from '../http/lenient-fetch.js';
import type { OAuthSetup } from '../setup.js';

export const DEVICE_CODE = 'urn:ietf:params:oauth:grant-type:device_code';

/** In order of preference. Issuers disagree about the details of the header, and not about the form. */
const AUTH_METHODS = ['none', 'client_secret_post', 'client_secret_basic'];

/** The dynamic client of an earlier login, if the next one may use it. */
export async function storedClient(records: AccountRecords, request: GrantRequest): Promise<OAuthClient | undefined> {
  if (!isDynamic(records.setup, request.authority)) return undefined;
  const client = await records.registrations.read(records.registrationId(request.authority));
  if (!client || (client.client_secret_expires_at || Infinity) * 1000 < Date.now()) return undefined;
  // An issuer may restrict a client to the scopes that it registered with.
  return !client.scope || includesScopes(client.scope, accessScopes(request.scope)) ? client : undefined;
}

/** Adds the client to a login's request, and drops `offline_access` if the client's registration withholds it. */
export async function withClient(
  records: AccountRecords,
  asked: GrantRequest,
  redirectUri?: string,
): Promise<GrantRequest> {
  const client = await takeClient(records, asked, redirectUri);
  const mayStayLoggedIn = !client?.scope || includesScopes(client.scope, OFFLINE_ACCESS);
  return { ...asked, client, scope: mayStayLoggedIn ? asked.scope : accessScopes(asked.scope) };
}

/**
 * The client for a user's login: a metadata document or a dynamic client, or `undefined` if the config has one. An
 * issuer that has forgotten a client reports that only in the browser. So this removes a stored client, and
 * `keepClient` stores it again once the issuer has accepted it.
 */
async function takeClient(
  records: AccountRecords,
  request: GrantRequest,
  redirectUri?: string,
): Promise<OAuthClient | undefined> {
  const { setup } = records;
  if (setup.oauth.clientId) return undefined;
  const documentUrl = documentUrlFor(setup, request.authority);
  if (documentUrl) {
    validateClientMetadataUrl(documentUrl);
    return { client_id: documentUrl };
  }
  const stored = await storedClient(records, request);
  if (!stored || stored.redirect_uris?.[0] !== redirectUri) return register(setup, request, redirectUri);
  await records.registrations.write(records.registrationId(request.authority), undefined);
  return stored;
}

export async function keepClient(records: AccountRecords, { authority, client }: GrantRequest): Promise<void> {
  if (isDynamic(records.setup, authority)) await records.registrations.write(records.registrationId(authority), client);
}

function isDynamic(setup: OAuthSetup, authority: Authority): boolean {
  return !setup.oauth.clientId && !documentUrlFor(setup, authority);
}

function documentUrlFor({ options }: OAuthSetup, { metadata }: Authority): string | undefined {
  return metadata?.client_id_metadata_document_supported ? options.clientMetadataUrl : undefined;
}

/** With no redirect URI, the client is for the device flow. */
async function register(setup: OAuthSetup, request: GrantRequest, redirectUrl?: string): Promise<OAuthClient> {
  const { issuer, metadata } = request.authority;
  const methods = metadata?.token_endpoint_auth_methods_supported ?? ['none'];
  const flow: OAuthClientMetadata = redirectUrl
    ? { redirect_uris: [redirectUrl], response_types: ['code'] }
    : {
        redirect_uris: [],
        response_types: [],
        grant_types: [DEVICE_CODE, 'refresh_token'],
        application_type: 'native',
      };
  const clientMetadata = resolveClientMetadata({
    redirectUrl,
    clientMetadata: {
      ...flow,
      client_name: setup.options.clientName ?? (setup.context.clientInfo ?? PACKAGE_INFO).name,
      token_endpoint_auth_method: AUTH_METHODS.find((method) => methods.includes(method)),
    },
  });
  const fetchFn = lenientFetch(setup, request.authority, setup.context.signal);
  const options = { metadata, clientMetadata, scope: request.scope, fetchFn };
  const client = await registerClient(issuer, options).catch((cause: unknown) => {
    if (cause instanceof TypeError || cause instanceof PatchbayError) throw cause;
    const message = metadata
      ? `No client could be registered with ${issuer}: ${messageOf(cause)}. Register one there, and set "oauth.clientId".`
      : 'It wants credentials, but publishes no OAuth metadata. If it takes an API key, put that in its "headers".';
    throw new PatchbayError('AUTH_REQUIRED', message, { cause });
  });
  // Some issuers omit these from their response. A secret that nobody asked for is presumably meant to be sent.
  const asked = clientMetadata.token_endpoint_auth_method;
  const method = client.token_endpoint_auth_method ?? (asked === 'none' ? undefined : asked);
  return { ...client, redirect_uris: flow.redirect_uris, token_endpoint_auth_method: method };
}
