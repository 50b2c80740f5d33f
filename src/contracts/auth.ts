import type { TransportConfig } from './config.js';
import type { TransportContext } from './transport.js';

/** One server's OAuth settings. */
export interface ServerOAuthConfig {
  clientId?: string;
  clientSecret?: string;
}

/** A manager's OAuth settings. */
export interface OAuthOptions {
  clientMetadataUrl?: string;
}

export interface AuthPlugin {
  /** Logs in, asking a person if it must, and keeps the tokens in the context's store. */
  login(config: TransportConfig<'http' | 'sse'>, context: TransportContext): Promise<void>;
  /** Forgets the server's tokens. */
  logout(config: TransportConfig<'http' | 'sse'>, context: TransportContext): Promise<void>;
}
