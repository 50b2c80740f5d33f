import type { JsonWebKey } from 'node:crypto';
import type { AuthorizationServerMetadata, OAuthClientInformationMixed } from '@modelcontextprotocol/client';
import { isRecord, type RecordFormat } from '../../src/plugin/index.js';

export type JsonObject = Record<string, unknown>;

export type OAuthClient = OAuthClientInformationMixed & {
  readonly redirect_uris?: string[];
  readonly scope?: string;
  readonly token_endpoint_auth_method?: string;
};

/**
 * How a client identifies itself. `basic` is RFC 6749's header. The Python SDK needs the id in the form too, which others
 * refuse, and some issuers do not undo the header's percent-encoding.
 */
export type AuthMethod = 'none' | 'post' | 'basic' | 'basic_and_id' | 'basic_unencoded';

export type IssuerMetadata = AuthorizationServerMetadata & {
  readonly device_authorization_endpoint?: string;
  readonly revocation_endpoint?: string;
  readonly isEntra?: boolean;
};

/** A server's authorization server and resource identifier, as found by discovery. */
export interface Authority {
  readonly issuer: string;
  /** Absent for a server of protocol 2025-03-26 that publishes no metadata. Its endpoints have fixed paths. */
  readonly metadata?: IssuerMetadata;
  /** Absent if the server publishes no resource metadata. */
  readonly resource?: string;
}

export interface GrantRequest {
  readonly authority: Authority;
  /** Absent for the client in the config, whose secret is never stored. */
  readonly client?: OAuthClient;
  /** Every scope requested or granted so far, so that a step-up keeps them and does not repeat a refused request. */
  readonly scope?: string;
  /** The DPoP private key that the tokens are bound to. */
  readonly dpopKey?: JsonWebKey;
  /** The way to send the client's secret that the issuer last accepted. */
  readonly authMethod?: AuthMethod;
  /** The config had no credentials, so nobody was asked about the issuer. It must not get any that are added later. */
  readonly isIssuerUnconfirmed?: boolean;
}

/** Tokens, with everything needed to refresh them. Keyed by server entry, issuer and resource. */
export interface Grant extends GrantRequest {
  /** The name of the server entry whose login it is. Release 0.2.0 and earlier did not record it. */
  readonly entry?: string;
  /** Set on a legacy grant (one with no `entry`) that may belong to any of several entries. */
  readonly isContested?: boolean;
  readonly accessToken: string;
  readonly refreshToken?: string;
  /** When to renew the access token, in milliseconds since 1970. */
  readonly renewAt?: number;
  /** The id of the client in the config, so that the tokens can be revoked when the config is gone. */
  readonly clientId?: string;
  /** The issuer in the config, stored so that the tokens can be revoked when the config is gone. */
  readonly pinnedIssuer?: string;
  readonly grantedScope?: string;
  /** The issuer needs `scope` and rejects `resource` in a refresh request. */
  readonly refreshesByScope?: boolean;
  /** Identifies the login. A refresh keeps it. */
  readonly loggedInAt?: number;
  readonly refreshCount?: number;
  /** The issuer refused the refresh. The record stays, because a missing one means a logout to other processes. */
  readonly isRefused?: boolean;
}

/** The issuer of a server entry, so that its first request can carry a token. */
export interface ServerRecord {
  readonly issuer: string;
  readonly resource?: string;
  /** Scopes that the server demanded while no user could log in. The next login requests them. */
  readonly wantedScope?: string;
}

/** An entry's last logout. It invalidates every earlier login, even one that another process saves afterwards. */
export interface LogoutRecord {
  readonly loggedOutAt: number;
}

/** Everything needed to redeem the authorization code in a callback. */
export interface CodeRequest extends GrantRequest {
  readonly state: string;
  readonly codeVerifier: string;
  readonly redirectUri: string;
}

/** A login that any process may complete. Keyed by its `state`. */
export interface PendingLogin {
  readonly server: string;
  /** Tells the server apart from a later one of the same name. */
  readonly serverId: string;
  readonly expiresAt: number;
  readonly request: CodeRequest;
}

export interface TokenFormat<Value> extends RecordFormat<Value> {
  /** Whether to overwrite `theirs`, which another process stored after `lastSeen`, with `ours`. By default, no. */
  supersedes?(ours: Value, theirs: Value, lastSeen: Value | undefined): boolean;
}

const hasIssuer = (value: unknown): boolean => isRecord(value) && typeof value.issuer === 'string';

function formatOf<Value>(kind: string, isValid: (members: JsonObject) => boolean): RecordFormat<Value> {
  return { kind, version: 1, isValid: (value): value is Value => isRecord(value) && isValid(value) };
}

export const GRANTS: TokenFormat<Grant> = {
  ...formatOf<Grant>('oauth-tokens', (grant) => typeof grant.accessToken === 'string' && hasIssuer(grant.authority)),
  supersedes(ours, theirs, lastSeen) {
    if (ours.loggedInAt === theirs.loggedInAt) return (ours.refreshCount ?? 0) > (theirs.refreshCount ?? Infinity);
    const isUnsavedLogin = ours.loggedInAt !== lastSeen?.loggedInAt;
    return isUnsavedLogin && (ours.loggedInAt ?? 0) > (theirs.loggedInAt ?? 0);
  },
};
export const SERVERS = formatOf<ServerRecord>('oauth-server', hasIssuer);
export const LOGOUTS = formatOf<LogoutRecord>('oauth-logout', ({ loggedOutAt }) => typeof loggedOutAt === 'number');
/** Dynamically registered clients, kept by issuer, resource and redirect URI. */
export const REGISTRATIONS = formatOf<OAuthClient>('oauth-client', ({ client_id }) => typeof client_id === 'string');
export const PENDING_LOGINS = formatOf<PendingLogin>(
  'oauth-login',
  ({ server, expiresAt, request }) =>
    typeof server === 'string' && typeof expiresAt === 'number' && isRecord(request) && hasIssuer(request.authority),
);

export const usable = (grant: Grant | undefined): Grant | undefined => (grant?.isRefused ? undefined : grant);

/** Whether `grant` is usable and holds other tokens than `old`. */
export function replaces(grant: Grant | undefined, old: Grant | undefined): boolean {
  if (!grant || grant.isRefused) return false;
  return grant.accessToken !== old?.accessToken || grant.refreshToken !== old.refreshToken;
}
