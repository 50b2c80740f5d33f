import { PatchbayError } from '../contracts/errors.js';
import { type EntryFields, type ServerOptions, withoutUndefined } from './fields.js';

export const URL_FIELDS = ['httpUrl', 'url', 'serverUrl', 'server_url', 'baseUrl', 'base_url'];
const OAUTH_TEXTS = ['issuer', 'privateKey', 'algorithm', 'assertion'];
/** These fields limit where a client secret may go. We discover endpoints, so a pinned `issuer` must replace them. */
const ENDPOINT_FIELDS = ['authServerMetadataUrl', 'authorizationUrl', 'tokenUrl'];

export function remoteOptions(entry: EntryFields, type?: string, field = entry.find(...URL_FIELDS)): ServerOptions {
  if (field === undefined) {
    if (type) entry.fail('url', `is needed for the type ${type}`);
    throw new PatchbayError('INVALID_CONFIG', 'It needs a "command", a "url" or a "script".');
  }
  const url = entry.text(field)?.trim() ?? '';
  const schemes = type === 'http' || type === 'sse' ? /^https?:$/ : /^(http|ws)s?:$/;
  if (!schemes.test(URL.parse(url)?.protocol ?? '')) {
    const start = type === 'websocket' ? 'ws:// or wss://' : 'http:// or https://';
    entry.fail(field, `must be a URL that starts with ${start}`);
  }
  refuseHostsOwnCredentials(entry, url);
  return {
    type: type === 'remote' ? undefined : (type ?? (field === 'httpUrl' ? 'http' : undefined)),
    url,
    headers: headersOf(entry),
    // A WebSocket has no OAuth.
    oauth: type === 'websocket' || /^ws/i.test(url) ? undefined : oauthOf(entry),
  };
}

function refuseHostsOwnCredentials(entry: EntryFields, url: string): void {
  for (const field of ['headersHelper', 'http_headers_helper']) {
    entry.refuse(field, 'names a command that only its own host runs. Give the credentials in "headers"');
  }
  entry.refuse('authProviderType', 'asks for credentials that only Gemini CLI can get', 'dynamic_discovery');
  if (typeof entry.raw('auth') === 'string') {
    entry.refuse('auth', 'asks for a login that only its own host can do', 'oauth', 'none');
  }
  // Tokens are always requested for the resource that the server itself states, so another origin cannot be honoured.
  const resource = entry.text('oauth_resource');
  if (resource !== undefined && URL.parse(resource)?.origin !== new URL(url).origin) {
    entry.fail('oauth_resource', "cannot name another site than the server's");
  }
  const request = entry.object('requestOptions');
  request?.refuse('clientCertificate', 'cannot be used: client certificates are not supported');
  request?.refuse('proxy', 'cannot be set for one server. Set HTTPS_PROXY in its place');
}

function headersOf(entry: EntryFields): ServerOptions | undefined {
  const given = entry.map('headers', 'http_headers') ?? entry.object('requestOptions')?.map('headers');
  // Codex leaves out a header whose variable is not set.
  const fromVariables = Object.entries(entry.map('env_http_headers') ?? {}).map(
    ([header, name = '']) => [header, entry.variable(name) || undefined] as const,
  );
  const headers = [...Object.entries(given ?? {}), ...fromVariables, ['Authorization', bearerOf(entry)] as const];
  // Header names are case-insensitive, and the last one wins.
  const byName = new Map<string, [string, string]>();
  for (const [header, value] of headers) {
    if (value === undefined) continue;
    if (/[^\t -~]/.test(value.trim())) {
      entry.fail(
        `headers.${header}`,
        'holds a line break, a no-break space or another character that is not plain ASCII',
      );
    }
    byName.set(header.toLowerCase(), [header, value.trim()]);
  }
  return byName.size > 0 ? Object.fromEntries(byName.values()) : undefined;
}

function bearerOf(entry: EntryFields): string | undefined {
  const token =
    entry.requiredVariable('bearer_token_env_var', 'bearerTokenEnv', 'bearer_token_env') ??
    entry.text('bearerToken', 'bearer_token', ...(entry.host === 'continue' ? ['apiKey'] : []));
  // mcporter sends such a variable as the whole header, so it may hold the scheme too.
  return token === undefined || /^(Bearer|Basic) /i.test(token) ? token : `Bearer ${token}`;
}

function oauthOf(entry: EntryFields): ServerOptions | false | undefined {
  if (entry.raw('oauth') === false) return false;
  const oauth = entry.objectIfAny('oauth') ?? entry.objectIfAny('auth');
  if (oauth?.flag('enabled') === false) return false;
  const options = { ...withoutUndefined(flatOAuthOf(entry)), ...(oauth && withoutUndefined(nestedOAuthOf(oauth))) };
  return oauth || Object.keys(options).length > 0 ? options : undefined;
}

/** Codex, Copilot CLI and mcporter keep these in the entry itself. */
function flatOAuthOf(entry: EntryFields): ServerOptions {
  return {
    clientId: entry.text('oauthClientId', 'oauth_client_id'),
    clientSecret:
      entry.requiredVariable('oauthClientSecretEnv', 'oauth_client_secret_env') ??
      entry.text('oauthClientSecret', 'oauth_client_secret'),
    scope: scopeOf(entry, 'scopes', 'oauthScopes', 'oauthScope', 'oauth_scope'),
    grant: entry.text('oauthGrantType'),
    redirectUri: entry.text('oauthRedirectUrl', 'oauth_redirect_url'),
  };
}

function nestedOAuthOf(oauth: EntryFields): ServerOptions {
  oauth.refuse('xaa', 'asks for a login that only Claude Code can do');
  for (const field of oauth.find('issuer') ? [] : ENDPOINT_FIELDS) {
    oauth.refuse(
      field,
      'cannot be set: the endpoints are discovered. Add "issuer" beside it, to trust only that server',
    );
  }
  const port = oauth.positiveNumber('callbackPort', 'callback_port', 'redirectPort');
  const audience = scopeOf(oauth, 'audiences');
  const params = withoutUndefined({ audience, ...oauth.map('authorizationParams') });
  return {
    ...Object.fromEntries(OAUTH_TEXTS.map((name) => [name, oauth.text(name)])),
    grant: oauth.text('grant'),
    clientId: oauth.text('clientId', 'client_id', 'CLIENT_ID'),
    clientSecret: oauth.text('clientSecret', 'client_secret', 'CLIENT_SECRET'),
    scope: scopeOf(oauth, 'scope', 'scopes'),
    resource: oauth.flag('resource'),
    authorizationParams: Object.keys(params).length > 0 ? params : undefined,
    redirectUri: oauth.text('redirectUri', 'redirect_uri') ?? (port && `http://localhost:${port}/callback`),
    dpop: oauth.flag('dpop'),
  };
}

/** A space-separated string, from a string or a list. */
function scopeOf(fields: EntryFields, ...names: string[]): string | undefined {
  const field = fields.find(...names) ?? '';
  return Array.isArray(fields.raw(field)) ? fields.list(field)?.join(' ') : fields.text(field);
}
