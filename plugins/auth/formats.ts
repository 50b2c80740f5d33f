import type { JsonWebKey } from 'node:crypto';
import type { AuthorizationServerMetadata, OAuthClientInformationMixed } from '@modelcontextprotocol/client';
import { isRecord } from '../../src/support/json.js';
import type { RecordFormat } from '../../src/support/records.js';

/** Who issues tokens for a server, as discovery found it. */
export interface Authority {
  readonly issuer: string;
  /** Absent for a server of 2025-03-26 that publishes none, whose endpoints have fixed paths. */
  readonly metadata?: AuthorizationServerMetadata;
  /** Absent if the server publishes no resource metadata. */
  readonly resource?: string;
}

/** Tokens, with all that it takes to refresh them. Kept by issuer and resource. */
export interface Grant {
  readonly authority: Authority;
  /** The client that they were issued to, unless it is the one in the config, whose secret is not stored. */
  readonly client?: OAuthClientInformationMixed;
  readonly accessToken: string;
  readonly refreshToken?: string;
  /** When to renew the access token, in milliseconds since 1970. */
  readonly renewAt?: number;
  /** All that was asked for or given, so that a step-up neither loses a scope nor asks again for a refused one. */
  readonly scope?: string;
  /** The private key that the tokens are bound to. */
  readonly dpopKey?: JsonWebKey;
}

/** What is known of a server's URL, so that its first request can carry a token. */
export interface ServerNote {
  readonly issuer: string;
  readonly resource?: string;
  /** What the server asked for when nobody could log in. The next login includes it. */
  readonly wantedScope?: string;
}

export const GRANTS: RecordFormat<Grant> = {
  kind: 'oauth-tokens',
  version: 1,
  isValid: (value): value is Grant =>
    isRecord(value) &&
    typeof value.accessToken === 'string' &&
    isRecord(value.authority) &&
    typeof value.authority.issuer === 'string',
};

export const SERVER_NOTES: RecordFormat<ServerNote> = {
  kind: 'oauth-server',
  version: 1,
  isValid: (value): value is ServerNote => isRecord(value) && typeof value.issuer === 'string',
};

/** Dynamically registered clients, kept by issuer, resource and redirect URI. */
export const REGISTRATIONS: RecordFormat<OAuthClientInformationMixed> = {
  kind: 'oauth-client',
  version: 1,
  isValid: (value): value is OAuthClientInformationMixed => isRecord(value) && typeof value.client_id === 'string',
};
