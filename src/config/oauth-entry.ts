import { type EntryFields, type ServerOptions, withoutUndefined } from './fields.js';
import type { HostCallback } from './host-profile.js';
import { HOSTS } from './hosts.js';

const OAUTH_TEXTS = ['issuer', 'privateKey', 'algorithm', 'assertion'];
/** These fields limit where a client secret may go. We discover endpoints, so a pinned `issuer` must replace them. */
const ENDPOINT_FIELDS = ['authServerMetadataUrl', 'authorizationUrl', 'tokenUrl'];
const CALLBACKS = Object.values(HOSTS).flatMap(({ callback }) => callback ?? []);
const MAX_PORT = 65_535;

/** `defaultPort` is the callback port that the host's settings give to every server. */
export function oauthOf(entry: EntryFields, url: string, defaultPort?: number): ServerOptions | false | undefined {
  if (entry.raw('oauth') === false) return false;
  const oauth = entry.objectIfAny('oauth') ?? entry.objectIfAny('auth');
  if (oauth?.flag('enabled') === false) return false;
  const options = { ...withoutUndefined(flatOAuthOf(entry)), ...(oauth && withoutUndefined(nestedOAuthOf(oauth))) };
  const isLogin = !options.assertion && (options.grant ?? 'authorization_code') === 'authorization_code';
  const redirectUri = redirectUriOf(entry, { url, defaultPort, hasClient: isLogin && options.clientId !== undefined });
  return oauth || redirectUri || Object.keys(options).length > 0
    ? withoutUndefined({ ...options, redirectUri })
    : undefined;
}

/** A client that was registered for a host's own callback address works with no other. */
function redirectUriOf(
  entry: EntryFields,
  { url, defaultPort, hasClient }: { url: string; defaultPort?: number; hasClient: boolean },
): string | undefined {
  const oauth = entry.objectIfAny('oauth') ?? entry.objectIfAny('auth');
  const given = oauth?.text('redirectUri', 'redirect_uri') ?? entry.text('oauthRedirectUrl', 'oauth_redirect_url');
  // Amazon Q and Kiro write it with no scheme.
  if (given !== undefined) return /^[\w.]+:\d+(\/|$)/.test(given) ? `http://${given}` : given;

  // Of the hosts that read `.mcp.json`, only Copilot CLI has this field.
  const own = entry.profile ? entry.profile.callback : entry.find('oauthClientId') ? HOSTS.copilot.callback : undefined;
  // A field for the port shows whose entry this is, also in another host's file.
  const callback = [own ?? [], CALLBACKS].flat().find((one) => portOf(entry, one)) ?? (hasClient ? own : undefined);
  if (!callback) return undefined;
  const address = URL.parse(oauth?.text('callback_url') ?? callback.url(url));
  if (!address) return oauth?.fail('callback_url', 'must be a URL');
  const isPortFree = address.port === '0' || (address.port === '' && address.hostname === '127.0.0.1');
  const port = portOf(entry, callback) ?? (isPortFree ? (defaultPort ?? 0) : undefined);
  if (port !== undefined) address.port = String(port);
  return address.href;
}

function portOf(entry: EntryFields, { portFields = [] }: HostCallback): number | undefined {
  const fields = [entry.objectIfAny('oauth'), entry.objectIfAny('auth'), entry].find((one) => one?.find(...portFields));
  const port = fields?.positiveNumber(...portFields);
  if (port === undefined || (Number.isInteger(port) && port <= MAX_PORT)) return port;
  return fields?.fail(fields.find(...portFields) ?? '', 'must be a port');
}

/** Codex, Copilot CLI, Crush and mcporter keep these in the entry itself. */
function flatOAuthOf(entry: EntryFields): ServerOptions {
  return {
    clientId: entry.text('oauthClientId', 'oauth_client_id'),
    clientSecret:
      entry.requiredVariable('oauthClientSecretEnv', 'oauth_client_secret_env') ??
      entry.text('oauthClientSecret', 'oauth_client_secret'),
    scope: scopeOf(entry, 'scopes', 'oauthScopes', 'oauthScope', 'oauth_scope'),
    grant: entry.text('oauthGrantType'),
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
  const audience = scopeOf(oauth, 'audiences');
  const params = withoutUndefined({ audience, ...oauth.map('authorizationParams') });
  return {
    ...Object.fromEntries(OAUTH_TEXTS.map((name) => [name, oauth.text(name)])),
    grant: oauth.text('grant'),
    clientId: oauth.text('clientId', 'client_id', 'CLIENT_ID'),
    clientSecret: oauth.text('clientSecret', 'client_secret', 'CLIENT_SECRET'),
    scope: scopeOf(oauth, 'scope', 'scopes', 'oauthScopes'),
    resource: oauth.flag('resource'),
    authorizationParams: Object.keys(params).length > 0 ? params : undefined,
    dpop: oauth.flag('dpop'),
  };
}

/** A space-separated string, from a string or a list. */
function scopeOf(fields: EntryFields, ...names: string[]): string | undefined {
  const field = fields.find(...names) ?? '';
  return Array.isArray(fields.raw(field)) ? fields.list(field)?.join(' ') : fields.text(field);
}
