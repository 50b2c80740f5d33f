import type { JsonWebKey } from 'node:crypto';
import type { AuthorizationServerMetadata, OAuthClientInformationMixed } from '@modelcontextprotocol/client';
import { isRecord, type RecordFormat } from '../../src/plugin/index.js';
import type { TokenFormat } from './tokens/token-store.js';

export type Client = OAuthClientInformationMixed & { readonly redirect_uris?: string[]; readonly scope?: string };

export type IssuerMetadata = AuthorizationServerMetadata & {
  readonly device_authorization_endpoint?: string;
  readonly revocation_endpoint?: string;
};

/** Who issues tokens for a server, as discovery found it. */
export interface Authority {
  readonly issuer: string;
  /** Absent for a server of 2025-03-26 that publishes none, whose endpoints have fixed paths. */
  readonly metadata?: IssuerMetadata;
  /** Absent if the server publishes no resource metadata. */
  readonly resource?: string;
}

/** What tokens are asked for with. */
export interface GrantRequest {
  readonly authority: Authority;
  /** The client, unless it is the one in the config, whose secret is not stored. */
  readonly client?: Client;
  /** All that was asked for or given, so that a step-up neither loses a scope nor asks again for a refused one. */
  readonly scope?: string;
  /** The private key that the tokens are bound to. */
  readonly dpopKey?: JsonWebKey;
}

/** Tokens, with all that it takes to refresh them. Kept by entry, issuer and resource. */
export interface Grant extends GrantRequest {
  /** The name of the server entry whose login it is. Release 0.2.0 and earlier did not record it. */
  readonly entry?: string;
  /** It has no `entry`, and may be the login of any of several. */
  readonly isContested?: boolean;
  readonly accessToken: string;
  readonly refreshToken?: string;
  /** When to renew the access token, in milliseconds since 1970. */
  readonly renewAt?: number;
  /** The id of the client in the config, so that the tokens can be revoked when the config is gone. */
  readonly clientId?: string;
  /** The issuer in the config, for the same reason. */
  readonly pinnedIssuer?: string;
  /** The scopes that the issuer says it gave. */
  readonly grantedScope?: string;
  /** The issuer wants `scope` and no `resource` in a refresh. */
  readonly refreshesByScope?: boolean;
  /** Identifies the login. A refresh keeps it. */
  readonly loggedInAt?: number;
  /** How many refreshes there have been since the login. */
  readonly refreshCount?: number;
  /** The issuer refused the refresh. The record stays, because a missing one means a logout to other processes. */
  readonly isRefused?: boolean;
}

/** The issuer of a server entry, so that its first request can carry a token. */
export interface ServerRecord {
  readonly issuer: string;
  readonly resource?: string;
  /** What the server asked for when nobody could log in. The next login includes it. */
  readonly wantedScope?: string;
}

/** An entry's last logout. It voids each login made before it, however late another process saves that. */
export interface Logout {
  readonly loggedOutAt: number;
}

/** All that it takes to redeem the code that a callback brings. */
export interface CodeRequest extends GrantRequest {
  readonly state: string;
  readonly codeVerifier: string;
  readonly redirectUri: string;
}

/** A login that any process may complete. Kept by its `state`. */
export interface PendingLogin {
  readonly server: string;
  /** Tells the server apart from a later one of the same name. */
  readonly serverId: string;
  readonly expiresAt: number;
  readonly request: CodeRequest;
}

const hasIssuer = (value: unknown): boolean => isRecord(value) && typeof value.issuer === 'string';

export const GRANTS: TokenFormat<Grant> = {
  kind: 'oauth-tokens',
  version: 1,
  isValid: (value): value is Grant =>
    isRecord(value) && typeof value.accessToken === 'string' && hasIssuer(value.authority),
  supersedes(ours, theirs, lastSeen) {
    if (ours.loggedInAt === theirs.loggedInAt) return (ours.refreshCount ?? 0) > (theirs.refreshCount ?? Infinity);
    const isUnsavedLogin = ours.loggedInAt !== lastSeen?.loggedInAt;
    return isUnsavedLogin && (ours.loggedInAt ?? 0) > (theirs.loggedInAt ?? 0);
  },
};

export const SERVERS: RecordFormat<ServerRecord> = {
  kind: 'oauth-server',
  version: 1,
  isValid: (value): value is ServerRecord => hasIssuer(value),
};

export const LOGOUTS: RecordFormat<Logout> = {
  kind: 'oauth-logout',
  version: 1,
  isValid: (value): value is Logout => isRecord(value) && typeof value.loggedOutAt === 'number',
};

/** Dynamically registered clients, kept by issuer, resource and redirect URI. */
export const REGISTRATIONS: RecordFormat<Client> = {
  kind: 'oauth-client',
  version: 1,
  isValid: (value): value is Client => isRecord(value) && typeof value.client_id === 'string',
};

export const PENDING_LOGINS: RecordFormat<PendingLogin> = {
  kind: 'oauth-login',
  version: 1,
  isValid: (value): value is PendingLogin =>
    isRecord(value) &&
    typeof value.server === 'string' &&
    typeof value.expiresAt === 'number' &&
    isRecord(value.request) &&
    hasIssuer(value.request.authority),
};

export const usable = (grant: Grant | undefined): Grant | undefined => (grant?.isRefused ? undefined : grant);

/** Whether `grant` is usable and holds other tokens than `old`. */
export function replaces(grant: Grant | undefined, old: Grant | undefined): boolean {
  if (!grant || grant.isRefused) return false;
  return grant.accessToken !== old?.accessToken || grant.refreshToken !== old.refreshToken;
}
