import { createHash, randomUUID } from 'node:crypto';
import { JSON_TYPE, startMcpServer, startRecorder } from '../remote/servers.js';

export const json = (response, body, status = 200) => response.writeHead(status, JSON_TYPE).end(JSON.stringify(body));

/** Stands in for a person with a browser: the authorization server below consents at once. */
export const browse = async ({ url }) => (await fetch(url)).text();

/**
 * An authorization server that checks PKCE, redirect URIs and secrets, and takes each refresh token once.
 * The fields of what it returns can be changed while it runs.
 */
export async function startAuthorizationServer({ metadata = {}, clients = {} } = {}) {
  const codes = new Map();
  const state = {
    clients: new Map<string, { client_secret?: string; redirect_uris?: string[] }>(Object.entries(clients)),
    accessTokens: new Map(),
    refreshTokens: new Map(),
    /** The parameters of each visit to the login page, and of each token request. */
    logins: [],
    grants: [],
    expiresIn: 3600,
    /** Changes the parameters of a callback. */
    alterCallback: (_params) => {},
    /** Sees each request first, and takes it by returning a value. */
    intercept: (_request, _response): unknown => undefined,
  };

  function authorize(params, response) {
    state.logins.push(params);
    const isKnown = state.clients.get(params.client_id)?.redirect_uris?.includes(params.redirect_uri);
    if (!isKnown && !params.client_id.startsWith('https:')) return response.writeHead(400).end('Unknown client');
    const code = `code-${randomUUID()}`;
    codes.set(code, params);
    const callback = new URL(params.redirect_uri);
    callback.search = new URLSearchParams({ code, state: params.state, iss: recorder.origin }).toString();
    state.alterCallback(callback.searchParams);
    response.writeHead(302, { location: callback.href }).end();
  }

  function termsOf(params) {
    if (params.grant_type === 'refresh_token') {
      const terms = state.refreshTokens.get(params.refresh_token);
      state.refreshTokens.delete(params.refresh_token);
      return terms;
    }
    if (params.grant_type !== 'authorization_code') return params;
    const login = codes.get(params.code);
    codes.delete(params.code);
    const challenge = createHash('sha256').update(params.code_verifier).digest('base64url');
    return login?.code_challenge === challenge && login.redirect_uri === params.redirect_uri ? login : undefined;
  }

  function token(params, { authorization = '', dpop }, response) {
    state.grants.push(params);
    const [id, secret] = authorization
      ? atob(authorization.slice(6)).split(':')
      : [params.client_id, params.client_secret];
    const client = state.clients.get(id);
    const needsClient = !id?.startsWith('https:') && !params.assertion && !params.client_assertion;
    if (needsClient && (!client || client.client_secret !== secret))
      return json(response, { error: 'invalid_client' }, 401);
    const terms = termsOf(params);
    if (!terms) return json(response, { error: 'invalid_grant' }, 400);
    const tokens = { access_token: `access-${randomUUID()}`, refresh_token: undefined };
    if (terms.code_challenge) state.refreshTokens.set((tokens.refresh_token = `refresh-${randomUUID()}`), terms);
    state.accessTokens.set(tokens.access_token, terms);
    json(response, { ...tokens, token_type: dpop ? 'DPoP' : 'Bearer', expires_in: state.expiresIn });
  }

  const recorder = await startRecorder(async (request, response) => {
    if (await state.intercept(request, response)) return;
    const { origin } = recorder;
    const { pathname, search } = new URL(request.url, origin);
    const params = Object.fromEntries(new URLSearchParams(request.body || search));
    if (pathname === '/authorize') return authorize(params, response);
    if (pathname === '/token') return token(params, request.headers, response);
    if (pathname === '/revoke') return json(response, { found: state.refreshTokens.delete(params.token) });
    if (pathname === '/register') {
      const client = { ...request.message, client_id: randomUUID() };
      state.clients.set(client.client_id, client);
      return json(response, client, 201);
    }
    if (pathname !== '/.well-known/oauth-authorization-server') return response.writeHead(404).end();
    json(response, {
      issuer: origin,
      authorization_endpoint: `${origin}/authorize`,
      token_endpoint: `${origin}/token`,
      registration_endpoint: `${origin}/register`,
      revocation_endpoint: `${origin}/revoke`,
      response_types_supported: ['code'],
      code_challenge_methods_supported: ['S256'],
      authorization_response_iss_parameter_supported: true,
      ...metadata,
    });
  });
  const refreshes = () => state.grants.filter(({ grant_type }) => grant_type === 'refresh_token');
  return Object.assign(state, recorder, { refreshes });
}

/** An MCP server behind OAuth, with its authorization server as `auth`. `echo` of "scope:x" needs the scope x. */
export async function startProtectedServer({ start = startMcpServer, resourceMetadata = {}, ...options } = {}) {
  const state = { auth: await startAuthorizationServer(options), refusals: 0 };
  const server = await start((request, response) => {
    if (request.url === '/resource') {
      const own = { resource: server.url, authorization_servers: [state.auth.origin], scopes_supported: ['read'] };
      return json(response, { ...own, ...resourceMetadata });
    }
    const refuse = (status, more = '') => {
      state.refusals++;
      const challenge = `Bearer resource_metadata="${server.origin}/resource"${more}`;
      return response.writeHead(status, { 'www-authenticate': challenge }).end();
    };
    const terms = state.auth.accessTokens.get(request.headers.authorization?.split(' ')[1]);
    if (terms?.resource !== server.url) return refuse(401);
    const needed = /^scope:(.+)/.exec(request.message?.params?.arguments?.text)?.[1];
    const isLacking = needed && !terms.scope?.split(' ').includes(needed);
    return isLacking && refuse(403, `, error="insufficient_scope", scope="${needed}"`);
  });
  return Object.assign(state, server);
}
