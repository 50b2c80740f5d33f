import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import type { ClientMetadata } from 'oidc-provider';
import { onTestFinished } from 'vitest';
import { startMcpServer } from '../../remote/servers.js';
import { tempDir } from '../../support/index.js';
import { OidcIssuer } from '../../support/oidc.js';
import { json } from '../provider.js';

/** A real server that needs a login, and what time or a restart would do to it. */
export interface RealServer {
  readonly url: string;
  readonly issuer: string;
  readonly expireAccessTokens: () => Promise<unknown>;
  readonly expireRefreshTokens: () => Promise<unknown>;
  readonly forgetClients: () => Promise<unknown>;
}

async function startPython(python, kind, startUpstream?) {
  const script = fileURLToPath(new URL('servers.py', import.meta.url));
  const env = { PATH: process.env.PATH, HOME: tempDir(), PYTHONWARNINGS: 'ignore' };
  const child = spawn(python, [script, kind], { env, stdio: ['pipe', 'pipe', 'inherit'] });
  onTestFinished(() => void child.kill('SIGKILL'));
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  async function nextLine() {
    const { done, value } = await lines.next();
    if (done) throw new Error(`The Python server "${kind}" has ended. Does ${python} have "fastmcp"?`);
    return value;
  }
  const origin = await nextLine();
  const upstream = await startUpstream?.(origin);
  if (upstream) child.stdin.write(`${upstream.url}\n`);
  await nextLine();
  async function control(action, body = {}) {
    const { ok } = await fetch(`${origin}/control/${action}`, { method: 'POST', body: JSON.stringify(body) });
    if (!ok) throw new Error(`The Python server could not ${action}.`);
  }
  return { url: `${origin}/mcp`, issuer: origin, upstream, control, forgetClients: () => control('forget-clients') };
}

/** The official SDK's handlers, or FastMCP's in-memory provider. */
export async function startPythonServer(python, kind: 'sdk' | 'fastmcp') {
  const server = await startPython(python, kind);
  return {
    ...server,
    // FastMCP's provider deletes the refresh token too when it meets an expired access token.
    expireAccessTokens: () => server.control(kind === 'sdk' ? 'expire-access' : 'drop-access'),
    expireRefreshTokens: () => server.control('expire-refresh'),
  };
}

/** FastMCP's OIDCProxy, in front of oidc-provider. */
export async function startProxyServer(python): Promise<RealServer> {
  const server = await startPython(python, 'proxy', (origin) =>
    startIssuer([{ client_id: 'proxy', client_secret: 'proxy-secret', redirect_uris: [`${origin}/auth/callback`] }]),
  );
  return { ...server, ...expiryAt(server.upstream) };
}

/** A server that asks oidc-provider about each token. */
export async function startOidcServer(clients: ClientMetadata[] = []) {
  const issuer = await startIssuer(clients);
  const server = await startMcpServer(async ({ url, headers }, response) => {
    if (url === '/.well-known/oauth-protected-resource/mcp') {
      return json(response, { resource: server.url, authorization_servers: [issuer.url], scopes_supported: ['tools'] });
    }
    const token = await issuer.provider.AccessToken.find(headers.authorization?.split(' ')[1] ?? '');
    const own = token ?? (await issuer.provider.ClientCredentials.find(headers.authorization?.split(' ')[1] ?? ''));
    return own?.aud !== server.url && response.writeHead(401).end();
  });
  const forgetClients = async () => issuer.forgetClients();
  return { url: server.url, issuer: issuer.url, ...expiryAt(issuer), forgetClients };
}

function startIssuer(clients: ClientMetadata[]): Promise<OidcIssuer> {
  const enabled = { enabled: true };
  return OidcIssuer.start({
    format: 'opaque',
    configuration: {
      clients: clients.map((client) => ({ grant_types: ['authorization_code', 'refresh_token'], ...client })),
      rotateRefreshToken: true,
      features: {
        revocation: { ...enabled, allowedPolicy: (_context, { clientId }, token) => clientId === token.clientId },
        introspection: { ...enabled, allowedPolicy: () => true },
        clientCredentials: enabled,
      },
    },
  });
}

const expiryAt = (issuer: OidcIssuer) => ({
  expireAccessTokens: async () => issuer.expire('AccessToken'),
  expireRefreshTokens: async () => issuer.expire('RefreshToken'),
});

/** A user with a browser that keeps cookies, who approves a consent form. */
export async function approve({ url: start }: { url: string }): Promise<void> {
  const cookies = new Map<string, string>();
  let [url, body]: [URL, URLSearchParams?] = [new URL(start)];
  for (;;) {
    const headers = { cookie: [...cookies.values()].join('; ') };
    const response = await fetch(url, { method: body ? 'POST' : 'GET', body, headers, redirect: 'manual' });
    for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split('=')[0], cookie.split(';')[0]);
    const [page, location] = [await response.text(), response.headers.get('location')];
    if (response.status >= 400) throw new Error(`The login stopped at HTTP ${response.status}: ${page}`);
    const fields = [...page.matchAll(/type="hidden" name="(\w+)" value="([^"]*)"/g)].map((match) => match.slice(1));
    if (location) [url, body] = [new URL(location, url), undefined];
    else if (fields.length > 0) body = new URLSearchParams([...fields, ['action', 'approve']]);
    else return;
  }
}
