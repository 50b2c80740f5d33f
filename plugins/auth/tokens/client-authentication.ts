import { type AddClientAuthentication, createPrivateKeyJwtAuth, type OAuthError } from '@modelcontextprotocol/client';
import { blamesClient, blamesResource, isRefusal, UNEXPLAINED } from '../http/failures.js';
import type { AuthMethod, GrantRequest, OAuthClient } from '../formats.js';
import { isTrusted, type OAuthSetup } from '../setup.js';

const METHODS = new Map<string, AuthMethod>([
  ['client_secret_basic', 'basic'],
  ['client_secret_post', 'post'],
  ['none', 'none'],
]);

/** The client of a request. Every request gets the config's secret from here, and only for a trusted issuer. */
export function clientOf(setup: OAuthSetup, request: GrantRequest): OAuthClient {
  const { clientId = '', clientSecret } = setup.oauth;
  const secret = isTrusted(setup, request) ? clientSecret : undefined;
  return request.client ?? { client_id: clientId, client_secret: secret || undefined };
}

/**
 * Runs `send` with each way to authenticate until the issuer accepts the client. Metadata lists an issuer's methods,
 * but not the one that a pre-registered client must use. An issuer checks the client before it spends a code or token.
 */
export async function asClient<T>(
  setup: OAuthSetup,
  request: GrantRequest,
  send: (authenticate: AddClientAuthentication, method?: AuthMethod) => Promise<T>,
): Promise<T> {
  const { privateKey, algorithm: alg = 'RS256', clientId = '' } = setup.oauth;
  if (privateKey && isTrusted(setup, request)) {
    return send(createPrivateKeyJwtAuth({ issuer: clientId, subject: clientId, privateKey, alg }));
  }
  const client = clientOf(setup, request);
  let first: OAuthError | undefined;
  for (const method of methodsFor(client, request)) {
    try {
      return await send((headers, form) => authenticate(method, client, headers, form), method);
    } catch (error) {
      if (!isRefusal(error)) throw error;
      // A vague first refusal may have spent the code, and is then the cause of this one.
      const isConsequence = first && !blamesClient(first) && error.code === 'invalid_grant';
      const mayBlameClient = blamesClient(error) || (!request.authMethod && isVague(error));
      if (!mayBlameClient) throw isConsequence ? first : error;
      first ??= error;
    }
  }
  throw first;
}

/** An issuer that looks for the client in one place only may say no more than that the request is malformed. */
const isVague = (error: OAuthError): boolean =>
  ['invalid_request', ...Object.values(UNEXPLAINED)].includes(error.code) && !blamesResource(error);

/** First the way that has worked before, then the one that the registration names, and then the issuer's others. */
function methodsFor(client: OAuthClient, { authority, authMethod }: GrantRequest): AuthMethod[] {
  const { client_id: id, client_secret: secret, token_endpoint_auth_method: registered = '' } = client;
  if (!secret) return ['none'];
  const listed = authority.metadata?.token_endpoint_auth_methods_supported;
  const offered = ['client_secret_basic', 'client_secret_post'].filter((name) => listed?.includes(name) ?? true);
  const methods = [registered, ...offered].flatMap((name) => METHODS.get(name) ?? []);
  if (methods.length === 0) return [listed?.includes('none') ? 'none' : 'post'];
  if (methods.includes('basic')) {
    methods.push('basic_and_id');
    if (encodeURIComponent(id + secret) !== id + secret) methods.push('basic_unencoded');
  }
  return [...new Set(authMethod ? [authMethod, ...methods] : methods)];
}

function authenticate(method: AuthMethod, client: OAuthClient, headers: Headers, form: URLSearchParams): void {
  const { client_id: id, client_secret: secret = '' } = client;
  if (id && method !== 'basic' && method !== 'basic_unencoded') form.set('client_id', id);
  if (method === 'post') form.set('client_secret', secret);
  if (method === 'none' || method === 'post') return;
  const parts = method === 'basic_unencoded' ? [id, secret] : [id, secret].map(encodeURIComponent);
  headers.set('authorization', `Basic ${Buffer.from(parts.join(':')).toString('base64')}`);
}
