import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { exportJWK, generateKeyPair, type JWK } from 'jose';
import Provider, { type Adapter, type AdapterPayload, type Configuration } from 'oidc-provider';
import { onTestFinished } from 'vitest';

export interface OidcOptions {
  /** By default, `jwt`. */
  readonly format?: 'jwt' | 'opaque';
  /** The scopes of every resource. By default, `tools` and `admin`. */
  readonly scopes?: readonly string[];
  /** The lifetime of access tokens. By default, ten minutes. */
  readonly tokenSeconds?: number;
  /** Replaces parts of oidc-provider's configuration. Its `features` are added to the default ones. */
  readonly configuration?: Configuration;
}

const INTROSPECTOR = { client_id: 'resource-server', client_secret: 'introspection-secret' };

/**
 * A real authorization server, oidc-provider, on loopback. Clients register themselves and name any resource. It shows
 * no pages: `account` logs in and consents to all that is asked.
 */
export class OidcIssuer {
  url = '';
  account = 'ann';
  /** The `grant_type` of each token request that has succeeded. */
  readonly grants: string[] = [];
  /** The access tokens that it has issued. */
  readonly tokens: string[] = [];
  provider!: Provider;
  readonly #records = new Map<string, AdapterPayload>();
  #keys: JWK[] = [];
  #callback!: ReturnType<Provider['callback']>;

  private constructor(private readonly options: OidcOptions) {}

  /** It stops when the test ends. */
  static async start(options: OidcOptions = {}): Promise<OidcIssuer> {
    const issuer = new OidcIssuer(options);
    const server = createServer((request, response) => {
      issuer.#serve(request, response).catch((error) => response.writeHead(500).end(String(error)));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    issuer.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    await issuer.rotateKeys();
    return issuer;
  }

  /** Signs with a new key from now on. Clients and grants stay, and so do the older keys unless they are withdrawn. */
  async rotateKeys({ withdraw = false } = {}): Promise<void> {
    const { privateKey } = await generateKeyPair('RS256', { extractable: true });
    this.#keys = [{ ...(await exportJWK(privateKey)), kid: randomUUID() }, ...(withdraw ? [] : this.#keys)];
    this.provider = new Provider(this.url, this.#configuration());
    this.provider.on('grant.success', ({ oidc, body }) => {
      this.grants.push(String(oidc.params?.grant_type));
      this.tokens.push((body as { access_token: string }).access_token);
    });
    this.#callback = this.provider.callback();
  }

  /** Does what a browser does with an authorization URL. It gives the client's redirect URL, and does not request it. */
  async authorize(start: URL | string): Promise<URL> {
    const cookies = new Map<string, string>();
    let url = new URL(start);
    while (url.origin === this.url) {
      const response = await fetch(url, { redirect: 'manual', headers: { cookie: [...cookies.values()].join('; ') } });
      const [page, location] = [await response.text(), response.headers.get('location')];
      if (!location) throw new Error(`The login stopped at HTTP ${response.status}: ${page}`);
      for (const cookie of response.headers.getSetCookie())
        cookies.set(cookie.replace(/=.*/, ''), cookie.replace(/;.*/, ''));
      url = new URL(location, url);
    }
    return url;
  }

  /** Asks about an opaque token as a resource server does (RFC 7662). */
  async introspect(token: string, signal?: AbortSignal): Promise<Record<string, unknown>> {
    const body = new URLSearchParams({ token, ...INTROSPECTOR });
    const response = await fetch(`${this.url}/token/introspection`, { method: 'POST', body, signal });
    if (!response.ok) throw new Error(`Introspection failed with HTTP ${response.status}.`);
    return (await response.json()) as Record<string, unknown>;
  }

  /** Revokes an opaque access token. */
  async revoke(token: string): Promise<void> {
    await (await this.provider.AccessToken.find(token))?.destroy();
  }

  /** Ends the life of every token of one kind. */
  expire(model: 'AccessToken' | 'RefreshToken'): void {
    for (const [key, payload] of this.#records) if (key.startsWith(`${model} `)) payload.exp = 1;
  }

  /** Forgets the clients that have registered themselves. */
  forgetClients(): void {
    for (const key of this.#records.keys()) if (key.startsWith('Client ')) this.#records.delete(key);
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    if (!request.url?.startsWith('/interaction/')) return this.#callback(request, response);
    const { params } = await this.provider.interactionDetails(request, response);
    const grant = new this.provider.Grant({ accountId: this.account, clientId: String(params.client_id) });
    const scope = typeof params.scope === 'string' ? params.scope : '';
    grant.addOIDCScope(scope);
    if (typeof params.resource === 'string') grant.addResourceScope(params.resource, scope);
    const result = { login: { accountId: this.account }, consent: { grantId: await grant.save() } };
    await this.provider.interactionFinished(request, response, result);
  }

  #configuration(): Configuration {
    const { format = 'jwt', scopes = ['tools', 'admin'], tokenSeconds = 600, configuration } = this.options;
    const day = 24 * 60 * 60;
    return {
      adapter: (model) => adapterOn(this.#records, model),
      jwks: { keys: this.#keys },
      cookies: { keys: ['cookie-secret'] },
      scopes: ['openid', 'offline_access', ...scopes],
      clients: [
        { ...INTROSPECTOR, token_endpoint_auth_method: 'client_secret_post', grant_types: [], response_types: [] },
      ],
      findAccount: (_context, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
      interactions: { url: (_context, { uid }) => `/interaction/${uid}` },
      // Not every MCP client asks for offline_access.
      issueRefreshToken: (_context, client) => client.grantTypeAllowed('refresh_token'),
      expiresWithSession: () => false,
      ttl: {
        AccessToken: tokenSeconds,
        ClientCredentials: tokenSeconds,
        IdToken: day,
        RefreshToken: day,
        Interaction: day,
        Session: day,
        Grant: day,
      },
      ...configuration,
      features: {
        devInteractions: { enabled: false },
        registration: { enabled: true },
        introspection: {
          enabled: true,
          allowedPolicy: (_context, { clientId }) => clientId === INTROSPECTOR.client_id,
        },
        resourceIndicators: {
          enabled: true,
          getResourceServerInfo: () => ({ scope: scopes.join(' '), accessTokenFormat: format }),
        },
        ...configuration?.features,
      } as Configuration['features'],
    };
  }
}

/** A provider's own store ends with it, and a change of keys needs a new provider. */
function adapterOn(records: Map<string, AdapterPayload>, model: string): Adapter {
  const keyOf = (id: string): string => `${model} ${id}`;
  const own = () => [...records].filter(([key]) => key.startsWith(keyOf('')));
  return {
    upsert: async (id, payload) => void records.set(keyOf(id), payload),
    find: async (id) => records.get(keyOf(id)),
    findByUid: async (uid) => own().find(([, payload]) => payload.uid === uid)?.[1],
    findByUserCode: async (code) => own().find(([, payload]) => payload.userCode === code)?.[1],
    consume: async (id) => void Object.assign(records.get(keyOf(id)) ?? {}, { consumed: Date.now() / 1000 }),
    destroy: async (id) => void records.delete(keyOf(id)),
    async revokeByGrantId(grantId) {
      for (const [key, payload] of own()) if (payload.grantId === grantId) records.delete(key);
    },
  };
}
