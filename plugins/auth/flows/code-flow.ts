import { randomBytes } from 'node:crypto';
import { OAuthError, startAuthorization, validateAuthorizationResponseIssuer } from '@modelcontextprotocol/client';
import { PatchbayError } from '../../../src/plugin/index.js';
import type { AccountRecords } from '../tokens/account-records.js';
import { keepClient, storedClient, withClient } from './clients.js';
import type { CodeRequest, Grant, GrantRequest } from '../formats.js';
import { checkLoginPage } from '../http/oauth-fetch.js';
import { waitForUser } from './user-prompt.js';
import { openRedirect } from './redirects.js';
import { isLoopback } from '../setup.js';
import { clientOf } from '../tokens/client-authentication.js';
import { requestTokens, resourceParameter } from '../tokens/token-endpoint.js';

/** The authorization code flow with PKCE, from start to end in this process. */
export async function logInByCode(records: AccountRecords, asked: GrantRequest, signal: AbortSignal): Promise<Grant> {
  const { setup } = records;
  const redirect = await openRedirect(setup, (await storedClient(records, asked))?.redirect_uris?.[0]);
  try {
    const { url, request } = await beginCodeFlow(records, asked, redirect.uri);
    const callback = await waitForUser(setup, { url, state: request.state }, signal, redirect.visit);
    return await completeCodeFlow(records, request, callback);
  } finally {
    redirect.close();
  }
}

export async function beginCodeFlow(
  records: AccountRecords,
  asked: GrantRequest,
  redirectUri: string,
): Promise<{ url: string; request: CodeRequest }> {
  const { setup } = records;
  const { issuer, metadata } = asked.authority;
  if (metadata && !metadata.authorization_endpoint) {
    const problem = `The authorization server ${issuer} has no login page ("authorization_endpoint").`;
    throw new PatchbayError('AUTH_REQUIRED', `${problem} Set "oauth.grant" to one that it offers.`);
  }
  const redirectUrl = new URL(redirectUri);
  if (redirectUrl.protocol === 'http:' && !isLoopback(redirectUrl)) {
    setup.context.logger.warn('Its "redirectUri" is plain HTTP, so login codes travel unencrypted. Use HTTPS.');
  }
  const request = await withClient(records, asked, redirectUri);
  const state = randomBytes(24).toString('base64url');
  const { authorizationUrl: url, codeVerifier } = await startAuthorization(issuer, {
    metadata,
    state,
    resource: resourceParameter(setup, asked.authority),
    scope: request.scope,
    // Entra issues refresh tokens without it, and with it stops each user who may not consent, though an admin has.
    skipOfflineAccessConsentPrompt: metadata?.isEntra,
    clientInformation: clientOf(setup, request),
    redirectUrl: redirectUri,
  });
  for (const [name, value] of Object.entries(setup.oauth.authorizationParams ?? {})) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  await checkLoginPage(url, setup, asked.authority);
  return { url: url.href, request: { ...request, state, codeVerifier, redirectUri } };
}

export async function completeCodeFlow(
  records: AccountRecords,
  request: CodeRequest,
  callback: URLSearchParams,
): Promise<Grant> {
  const { setup } = records;
  const { authority, state, codeVerifier, redirectUri } = request;
  if (callback.get('state') !== state) throw new Error('The callback belongs to another login: its state differs.');
  // Check the issuer before reading the callback's error, which another issuer may have written.
  validateAuthorizationResponseIssuer({
    iss: callback.get('iss') ?? undefined,
    expectedIssuer: authority.metadata?.issuer,
    issParameterSupported: authority.metadata?.authorization_response_iss_parameter_supported === true,
  });
  const code = callback.get('code');
  if (!code) {
    const error = new OAuthError(callback.get('error') ?? 'invalid_request', callback.get('error_description') ?? '');
    if (error.code === 'access_denied') await keepClient(records, request);
    throw error;
  }
  for (const secret of [code, codeVerifier]) setup.context.secrets.add(secret);
  const fields = { grant_type: 'authorization_code', code, code_verifier: codeVerifier, redirect_uri: redirectUri };
  const saved = records.saveLogin(requestTokens(setup, request, fields));
  await records.state.track(saved.then(() => keepClient(records, request)));
  return saved;
}
