import { randomBytes } from 'node:crypto';
import {
  computeScopeUnion,
  type OAuthClientInformationFull,
  type OAuthClientInformationMixed,
  OAuthError,
  registerClient,
  resolveClientMetadata,
  startAuthorization,
  validateAuthorizationResponseIssuer,
  validateClientMetadataUrl,
} from '@modelcontextprotocol/client';
import type { LoginRequest } from '../../src/contracts/auth.js';
import { messageOf, PatchbayError } from '../../src/contracts/errors.js';
import { hashOf } from '../../src/support/json.js';
import { PACKAGE_INFO } from '../../src/support/version.js';
import { LONGEST_TIMER_MS, onAbort, untilAborted } from '../../src/support/waiting.js';
import type { Authority, Grant } from './formats.js';
import { assertSecure } from './oauth-fetch.js';
import { openRedirect, type Redirect } from './redirects.js';
import { repairingFetch } from './repairs.js';
import type { Setup } from './setup.js';
import type { Shelf } from './shelf.js';
import { clientOf, redeemCode, type Terms } from './token-endpoint.js';

const DEFAULT_LOGIN_TIMEOUT_MS = 5 * 60_000;

type Client = OAuthClientInformationMixed;

export function registrationId({ oauth, options, address }: Setup, { issuer, resource }: Authority): string {
  return hashOf([issuer, resource ?? address.url.href, oauth.redirectUri ?? options.redirectUri ?? '']);
}

/** The authorization code flow with PKCE, for a pre-registered client, a metadata document or a dynamic client. */
export async function logInPerson(setup: Setup, asked: Terms, registrations: Shelf<Client>): Promise<Grant> {
  const { authority } = asked;
  const canOutlast = asked.scope && authority.metadata?.scopes_supported?.includes('offline_access');
  const scope = canOutlast ? computeScopeUnion(asked.scope, 'offline_access') : asked.scope;
  const id = registrationId(setup, authority);
  const document = documentClient(setup, authority);
  const isDynamic = !setup.oauth.clientId && !document;
  const stored = isDynamic ? await registrations.read(id) : undefined;
  const storedUri = (stored as Partial<OAuthClientInformationFull> | undefined)?.redirect_uris?.[0];
  const redirect = await openRedirect(setup, storedUri);
  try {
    const isReusable = stored && storedUri === redirect.uri && !hasExpired(stored) && covers(stored, scope);
    const client = isDynamic ? (isReusable ? stored : await register(setup, authority, redirect.uri, scope)) : document;
    const grant = await authorize(setup, { ...asked, client, scope }, redirect);
    if (isDynamic && !isReusable) await registrations.write(id, client);
    return grant;
  } catch (error) {
    // A server that has forgotten a client says so only in the browser, so the next login registers anew.
    if (stored && !(error instanceof OAuthError && error.code === 'access_denied')) {
      await registrations.write(id, undefined);
    }
    throw error;
  } finally {
    redirect.close();
  }
}

const hasExpired = ({ client_secret_expires_at: seconds }: Client): boolean =>
  (seconds || Infinity) * 1000 < Date.now();

/** A server may hold a client to the scopes that it registered with. */
function covers(client: Client, scope: string | undefined): boolean {
  const allowed = 'scope' in client ? computeScopeUnion(client.scope) : undefined;
  return allowed === undefined || computeScopeUnion(allowed, scope) === allowed;
}

function documentClient({ oauth, options: { clientMetadataUrl } }: Setup, { metadata }: Authority): Client | undefined {
  if (oauth.clientId || !clientMetadataUrl || !metadata?.client_id_metadata_document_supported) return undefined;
  validateClientMetadataUrl(clientMetadataUrl);
  return { client_id: clientMetadataUrl };
}

async function register(setup: Setup, authority: Authority, uri: string, scope: string | undefined): Promise<Client> {
  const { issuer, metadata } = authority;
  const methods = metadata?.token_endpoint_auth_methods_supported ?? ['none'];
  const clientMetadata = resolveClientMetadata({
    redirectUrl: uri,
    clientMetadata: {
      client_name: setup.options.clientName ?? PACKAGE_INFO.name,
      redirect_uris: [uri],
      response_types: ['code'],
      token_endpoint_auth_method: ['none', 'client_secret_basic', 'client_secret_post'].find((method) =>
        methods.includes(method),
      ),
    },
  });
  const fetchFn = repairingFetch(setup, setup.context.signal);
  const client = await registerClient(issuer, { metadata, clientMetadata, scope, fetchFn }).catch((cause: unknown) => {
    if (cause instanceof TypeError) throw cause;
    const message = metadata
      ? `No client could be registered with ${issuer}: ${messageOf(cause)}. Register one there, and set "oauth.clientId".`
      : 'It wants credentials, but publishes no OAuth metadata. If it takes an API key, put that in its "headers".';
    throw new PatchbayError('AUTH_REQUIRED', message, { cause });
  });
  // Some servers do not repeat it, and the next login looks for it here.
  return { ...client, redirect_uris: [uri] };
}

async function authorize(setup: Setup, terms: Terms, redirect: Redirect): Promise<Grant> {
  const { issuer, metadata, resource } = terms.authority;
  const state = randomBytes(24).toString('base64url');
  const { authorizationUrl, codeVerifier } = await startAuthorization(issuer, {
    metadata,
    resource,
    state,
    scope: terms.scope,
    clientInformation: clientOf(setup, terms),
    redirectUrl: redirect.uri,
  });
  // The system would open any other scheme with whatever program claims it.
  assertSecure(authorizationUrl, setup);
  const callback = await waitForPerson(setup, redirect, { url: authorizationUrl.href, state });

  if (callback.get('state') !== state) throw new Error('The callback belongs to another login: its state differs.');
  const iss = callback.get('iss') ?? undefined;
  // Before the callback's error is believed, since another issuer may have written it.
  validateAuthorizationResponseIssuer({
    iss,
    expectedIssuer: metadata?.issuer,
    issParameterSupported: metadata?.authorization_response_iss_parameter_supported === true,
  });
  const authorizationCode = callback.get('code');
  if (!authorizationCode) {
    throw new OAuthError(callback.get('error') ?? 'invalid_request', callback.get('error_description') ?? '');
  }
  for (const secret of [authorizationCode, codeVerifier]) setup.context.secrets.add(secret);
  return redeemCode(setup, terms, { authorizationCode, codeVerifier, iss, redirectUri: redirect.uri });
}

async function waitForPerson(
  { context, options }: Setup,
  redirect: Redirect,
  page: Pick<LoginRequest, 'url' | 'state'>,
): Promise<URLSearchParams> {
  const { loginTimeout = DEFAULT_LOGIN_TIMEOUT_MS } = options;
  const over = new AbortController();
  const { signal } = over;
  const giveUp = (): void => over.abort(new Error(`Nobody logged in within ${loginTimeout} ms.`));
  const timer = setTimeout(giveUp, Math.min(loginTimeout, LONGEST_TIMER_MS));
  const stopWatching = onAbort(context.signal, () => over.abort(context.signal.reason));
  try {
    signal.throwIfAborted();
    const request = { ...page, server: context.name, tenant: context.tenant, signal };
    return await context.withoutTimeouts(() => untilAborted(redirect.visit(request), signal));
  } finally {
    clearTimeout(timer);
    stopWatching();
    over.abort();
  }
}
