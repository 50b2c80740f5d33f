import { describe, expect, test } from 'vitest';
import { connect, failureOf } from '../remote/connect.js';
import { startMcpServer, startRecorder } from '../remote/servers.js';
import { json, startAuthorizationServer, startProtectedServer } from './provider.js';
import { METADATA, withBrowser } from './support.js';

const WELL_KNOWN = '/.well-known/oauth-protected-resource';
const clients = { robot: { client_secret: 'robot-secret' } };
const robot = { grant: 'client_credentials', clientId: 'robot', clientSecret: 'robot-secret' };

/** A server whose issuer is at `path`, and publishes plain OAuth metadata only at `metadataPath`. */
async function startIssuerAt(path, metadataPath, issuerPath = path) {
  const [metadata, resourceMetadata] = [{ authorization_response_iss_parameter_supported: false }, {}];
  const server = await startProtectedServer({ metadata, resourceMetadata });
  const { auth } = server;
  Object.assign(metadata, { issuer: auth.origin + issuerPath });
  Object.assign(resourceMetadata, { authorization_servers: [auth.origin + path] });
  const document = await (await fetch(auth.origin + METADATA)).json();
  auth.alterCallback = (params) => params.delete('iss');
  auth.intercept = ({ url }, response) => {
    if (url === metadataPath) return json(response, document);
    return url.includes('.well-known') && response.writeHead(200, { 'content-type': 'text/html' }).end('<p>Welcome');
  };
  return server;
}

/** A server that refuses with `challenge(origin)`, and has its resource metadata at `path`. */
async function startChallenging(challenge, path) {
  const auth = await startAuthorizationServer();
  const server = await startMcpServer(({ url, headers }, response) => {
    if (url === path) return json(response, { resource: server.url, authorization_servers: [auth.origin] });
    if (url !== '/mcp') return response.writeHead(404).end();
    return !headers.authorization && response.writeHead(401, { 'www-authenticate': challenge(server.origin) }).end();
  });
  return { ...server, auth };
}

describe("an issuer's metadata", () => {
  test.each([
    ['', '/.well-known/openid-configuration'],
    ['/realm', `${METADATA}/realm`],
    ['/realm', '/.well-known/openid-configuration/realm'],
    ['/realm', '/realm/.well-known/openid-configuration'],
  ])('for "%s" is found at %s, without the members of OpenID Connect and past web pages', async (path, at) => {
    const { url } = await startIssuerAt(path, at);
    expect(await (await connect({ url }, withBrowser)).echo()).toBe('hello');
  });

  test('that names another issuer is used only when the config has exactly that one', async () => {
    const path = '/organizations/v2.0';
    const { url, auth } = await startIssuerAt(path, `${path}/.well-known/openid-configuration`, '/{tenantid}/v2.0');
    const issuer = `${auth.origin}/{tenantid}/v2.0`;
    for (const wrong of [undefined, auth.origin + path, `${issuer}/`]) {
      const error = await failureOf(connect({ url, oauth: { issuer: wrong } }, withBrowser));
      expect(error.message).toMatch(`set "oauth.issuer" to exactly "${issuer}"`);
    }
    expect(auth.logins).toEqual([]);
    const { echo } = await connect({ url, oauth: { issuer } }, withBrowser);
    auth.accessTokens.clear();
    expect(await echo()).toBe('hello');
    expect([auth.logins.length, auth.refreshes().length]).toEqual([1, 1]);
  });

  test('on another origin cannot redirect the secret by claiming the pinned issuer', async () => {
    const real = await startAuthorizationServer({ clients });
    const { url, auth: other } = await startProtectedServer({ clients, metadata: { issuer: real.origin } });
    const config = { url, oauth: { ...robot, issuer: real.origin } };
    other.accessTokens = real.accessTokens;
    expect(await (await connect(config)).echo()).toBe('hello');
    real.intercept = (_, response) => response.writeHead(404).end();
    await expect(connect(config)).rejects.toThrow('on another origin');
    expect([real.grants.length, other.grants.length]).toEqual([1, 0]);
  });

  test('follows a redirect within its origin, and none to another', async () => {
    const { url, auth } = await startProtectedServer();
    const document = await (await fetch(auth.origin + METADATA)).json();
    const other = await startRecorder((_, response) => json(response, document));
    let location = '/moved';
    auth.intercept = ({ url }, response) =>
      url === '/moved' ? json(response, document) : url === METADATA && response.writeHead(302, { location }).end();
    await connect({ url }, withBrowser);
    location = other.origin;
    await connect({ url }, withBrowser).catch(() => {});
    expect(other.requests).toEqual([]);
  });

  test('that cannot be read during an outage is not taken for absent', async () => {
    const { url, auth } = await startProtectedServer();
    auth.intercept = (_, response) => response.writeHead(503).end();
    const error = await failureOf(connect({ url }, withBrowser));
    expect([error.code, error.message]).toEqual(['CONNECT_FAILED', expect.stringContaining('HTTP 503')]);
    expect(auth.requests.every(({ url }) => url.includes('.well-known'))).toBe(true);
  });
});

describe('of several issuers', () => {
  async function startWithFirst(first) {
    const resourceMetadata = {};
    const server = await startProtectedServer({ resourceMetadata });
    Object.assign(resourceMetadata, { authorization_servers: [first.origin, server.auth.origin] });
    return server;
  }

  test('the one in the config is used', async () => {
    const first = await startAuthorizationServer();
    const { url, auth } = await startWithFirst(first);
    expect(await (await connect({ url, oauth: { issuer: auth.origin } }, withBrowser)).echo()).toBe('hello');
    expect(first.requests).toEqual([]);
  });

  test('the first that publishes metadata is used', async () => {
    const { url } = await startWithFirst(await startRecorder((_, response) => response.writeHead(404).end()));
    expect(await (await connect({ url }, withBrowser)).echo()).toBe('hello');
  });
});

describe('resource metadata', () => {
  test.each([
    ['at the path of the server', () => 'Bearer', `${WELL_KNOWN}/mcp`],
    ['at the root', () => 'Bearer', WELL_KNOWN],
    ['at the root, if the challenge names a missing page', (at) => `Bearer resource_metadata="${at}/gone"`, WELL_KNOWN],
  ])('is found %s', async (_, challenge, path) => {
    const { url } = await startChallenging(challenge, path);
    expect(await (await connect({ url }, withBrowser)).echo()).toBe('hello');
  });

  test('that the challenge names is not taken for absent during an outage', async () => {
    const { origin } = await startRecorder((_, response) => response.writeHead(503).end());
    const { url, requests } = await startChallenging(() => `Bearer resource_metadata="${origin}/meta"`, '/none');
    await expect(connect({ url }, withBrowser)).rejects.toThrow('HTTP 503');
    expect(requests.map(({ url }) => url)).not.toContain(METADATA);
  });

  test('needs only the members that are used', async () => {
    const { url } = await startProtectedServer({
      resourceMetadata: { jwks_uri: 7, bearer_methods_supported: 'header' },
    });
    expect(await (await connect({ url }, withBrowser)).echo()).toBe('hello');
  });
});

test.each([
  (at) => `Basic realm="x", scope="other", Bearer resource_metadata="${at}/meta", scope="a b"`,
  (at) => `bearer Resource_Metadata = "${at}/meta" , SCOPE = "a b"`,
  (at) => `Bearer error_description="no \\"scope=other\\", sorry", resource_metadata=${at}/meta, scope="a b"`,
  (at) => `Negotiate, DPoP algs="ES256", Bearer other_scope="other", scope="a b", resource_metadata="${at}/meta"`,
])('challenge %# is parsed', async (challenge) => {
  const { url, auth } = await startChallenging(challenge, '/meta');
  await connect({ url }, withBrowser);
  expect(auth.logins).toMatchObject([{ scope: 'a b' }]);
});

describe('a server at /sandbox/mcp with no resource metadata', () => {
  /** The sandbox's metadata is at `path` and names `issuerPath`. The origin's is that of production. */
  async function startSandbox(path, issuerPath) {
    const [sandbox, production] = [await startAuthorizationServer(), await startAuthorizationServer()];
    const state = { status: 200 };
    const server = await startMcpServer(({ url, headers }, response) => {
      const metadataOf = ({ origin }, issuer) => ({
        issuer: server.origin + issuer,
        authorization_endpoint: `${origin}/authorize`,
        token_endpoint: `${origin}/token`,
        registration_endpoint: `${origin}/register`,
      });
      if (url === path) return json(response, metadataOf(sandbox, issuerPath), state.status);
      if (url === METADATA) return json(response, metadataOf(production, ''));
      if (url !== '/sandbox/mcp') return response.writeHead(404).end();
      return !sandbox.accessTokens.has(headers.authorization?.slice(7)) && response.writeHead(401).end();
    });
    sandbox.alterCallback = (params) => params.delete('iss');
    return { url: `${server.origin}/sandbox/mcp`, issuer: server.origin + issuerPath, production, state };
  }

  test.each([
    [`${METADATA}/sandbox/mcp`, '/sandbox/mcp'],
    [`${METADATA}/sandbox/mcp`, '/sandbox'],
    [`${METADATA}/sandbox/mcp`, ''],
    [`${METADATA}/sandbox`, '/sandbox'],
    [`/sandbox/mcp${METADATA}`, '/sandbox/mcp'],
    [`/sandbox${METADATA}`, '/sandbox'],
    ['/sandbox/.well-known/openid-configuration', '/sandbox'],
  ])('logs in by the metadata at %s of the issuer "%s", named or not', async (path, issuerPath) => {
    const { url, issuer, production } = await startSandbox(path, issuerPath);
    for (const oauth of [{}, { issuer }])
      expect(await (await connect({ url, oauth }, withBrowser)).echo()).toBe('hello');
    expect(production.requests).toEqual([]);
  });

  test('logs in at an issuer elsewhere that the config names', async () => {
    const { url, issuer } = await startSandbox(`${METADATA}/tenants/7`, '/tenants/7');
    expect(await (await connect({ url, oauth: { issuer } }, withBrowser)).echo()).toBe('hello');
  });

  test('logs in at the issuer that the config names, though its own paths fail', async () => {
    const { url, issuer, production, state } = await startSandbox('/sandbox/mcp/.well-known/openid-configuration', '');
    state.status = 500;
    // The sandbox takes no token of that issuer, so only the login itself is checked.
    await failureOf(connect({ url, oauth: { issuer } }, withBrowser));
    expect(production.logins).toHaveLength(1);
  });

  test("does not take the origin's issuer during an outage of its own", async () => {
    const { url, production, state } = await startSandbox(`${METADATA}/sandbox`, '/sandbox');
    state.status = 503;
    await expect(connect({ url }, withBrowser)).rejects.toMatchObject({ code: 'CONNECT_FAILED' });
    expect(production.requests).toEqual([]);
  });
});
