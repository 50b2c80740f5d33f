import { PatchbayError } from '../contracts/errors.js';
import type { EntryFields, ServerOptions } from './fields.js';
import { HOSTS } from './hosts.js';
import { oauthOf } from './oauth-entry.js';

export const URL_FIELDS = ['httpUrl', 'url', 'serverUrl', 'server_url', 'baseUrl', 'base_url'];

export interface RemoteContext {
  /** The callback port that the host's settings give to every server. */
  readonly callbackPort?: number;
}

export function remoteOptions(
  entry: EntryFields,
  context: RemoteContext,
  type?: string,
  field = entry.find(...URL_FIELDS),
): ServerOptions {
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
    oauth: type === 'websocket' || /^ws/i.test(url) ? undefined : oauthOf(entry, url, context.callbackPort),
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
    entry.text('bearerToken', 'bearer_token', ...(entry.profile === HOSTS.continue ? ['apiKey'] : []));
  // mcporter sends such a variable as the whole header, so it may hold the scheme too.
  return token === undefined || /^(Bearer|Basic) /i.test(token) ? token : `Bearer ${token}`;
}
