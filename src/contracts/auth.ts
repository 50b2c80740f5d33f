import type { IncomingHttpHeaders } from 'node:http';
import type { TransportConfig } from './config.js';
import type { StorePlugin } from './store.js';
import type { TransportContext } from './transport.js';

/** What an `assertion` function is asked to vouch for. */
export interface AssertionRequest {
  /** The authorization server, which is the assertion's audience. */
  readonly issuer: string;
  readonly resource: string;
  readonly scope?: string;
  /** For asking an identity provider. It honours the proxy variables. */
  readonly fetch: (url: string | URL, init?: RequestInit) => Promise<Response>;
}

/** One server's OAuth settings. With none, a client is registered and the server's own scopes are asked for. */
export interface ServerOAuthConfig {
  /** A pre-registered client. */
  clientId?: string;
  clientSecret?: string;
  /** A PKCS #8 key in PEM, with which the client signs in place of sending a secret. */
  privateKey?: string;
  /** The key's JWS algorithm. By default, `RS256`. */
  algorithm?: string;
  /**
   * The only authorization server that is trusted, as its metadata spells it. By default, a pre-registered client
   * trusts the first it meets.
   */
  issuer?: string;
  /** Space-separated. It takes the place of the scopes that the server lists. */
  scope?: string;
  /** Wins over the manager's `redirectUri`. */
  redirectUri?: string;
  /** By default, `authorization_code`, for which a person logs in. With `device_code` they do so on another device. */
  grant?: 'authorization_code' | 'device_code' | 'client_credentials';
  /** `false` leaves out the `resource` parameter (RFC 8707), for a provider that refuses it. */
  resource?: boolean;
  /** Added to the request that begins a person's login, as in `{ access_type: 'offline' }`. */
  authorizationParams?: Record<string, string>;
  /** Gives a JWT that is exchanged for a token with nobody asked (RFC 7523). It takes the place of `grant`. */
  assertion?: (request: AssertionRequest) => string | Promise<string>;
  /** Binds tokens to a key (RFC 9449). By default, only where the server requires it. */
  dpop?: boolean;
}

/** What a person needs to log in. */
export interface LoginLink {
  /** Where the person logs in. */
  readonly url: string;
  /** In the device flow, the code that the person enters or confirms there. It must be shown to them. */
  readonly userCode?: string;
}

/** A login that waits for a person. */
export interface LoginRequest extends LoginLink {
  /** The callback carries this in its `state` parameter. */
  readonly state: string;
  readonly server: string;
  readonly tenant?: string;
  /** Aborts when the login is no longer awaited. */
  readonly signal: AbortSignal;
}

/** A manager's OAuth settings. */
export interface OAuthOptions {
  /**
   * Whether a server's refusal may start a login; `login()` always may. By default it may if `openUrl` or `authorize`
   * is given, or if the process has a terminal and the manager has no tenant.
   */
  interactive?: boolean;
  /** Shows the login page, whose answer comes to a loopback port. By default, it is printed and opened in a browser. */
  openUrl?: (request: LoginRequest) => unknown;
  /** For web backends: sends the person to `url`, and resolves to the URL at which `redirectUri` was then called. */
  authorize?: (request: LoginRequest) => Promise<string | URL>;
  /** By default, a free port on 127.0.0.1. `authorize` and `beginLogin()` need one. */
  redirectUri?: string;
  /** The name on the consent page of a client that is registered dynamically. */
  clientName?: string;
  /** The HTTPS address of a client metadata document, used where the authorization server supports one. */
  clientMetadataUrl?: string;
  /** How long a person has to log in, in milliseconds. By default, five minutes. */
  loginTimeout?: number;
}

export interface AuthorizedRequest {
  readonly method: string;
  readonly url: string;
  /** Nobody awaits this request, so no person may be asked for its sake. */
  readonly isBackground: boolean;
}

export interface AuthorizedResponse {
  readonly statusCode?: number;
  readonly headers: IncomingHttpHeaders;
}

/**
 * Calls `send` with the headers that authorize a request, and resolves to its response. After a 401 or 403, and after
 * no other status, it may call `send` again with better ones. Cookies go back only with the headers that earned them
 * or, if `login` is given, with any headers of that login.
 */
export type Authorizer = <Response extends AuthorizedResponse>(
  request: AuthorizedRequest,
  send: (headers: Record<string, string>, login?: string) => Promise<Response>,
) => Promise<Response>;

/** A login belongs to one server entry: the context's `name` with the config's URL. */
export interface AuthPlugin {
  /** Told of each HTTP or SSE server as it is given, disabled or not. The context's signal aborts when it is removed. */
  register?(config: TransportConfig<'http' | 'sse'>, context: TransportContext): void;
  /** Asked for each HTTP or SSE transport whose config does not say `oauth: false`. */
  authorizer(config: TransportConfig<'http' | 'sse'>, context: TransportContext): Authorizer | Promise<Authorizer>;
  /** Logs in, asking a person if it must, and keeps the tokens in the context's store. */
  login(config: TransportConfig<'http' | 'sse'>, context: TransportContext): Promise<void>;
  /** Forgets the server's tokens. */
  logout(config: TransportConfig<'http' | 'sse'>, context: TransportContext): Promise<void>;
  /** Begins a login and keeps it in the context's store, so that any process can complete it. */
  beginLogin?(config: TransportConfig<'http' | 'sse'>, context: TransportContext): Promise<LoginLink>;
  /** The name of the server whose login a callback answers. It rejects if no such login is in the store. */
  serverOfCallback?(callbackUrl: string | URL, context: Pick<TransportContext, 'store' | 'logger'>): Promise<string>;
  /** Completes a login from `beginLogin`, at most once. */
  completeLogin?(
    config: TransportConfig<'http' | 'sse'>,
    context: TransportContext,
    callbackUrl: string | URL,
  ): Promise<void>;
  /** Tells `listener` of logins and logouts that others make in the store, until the context's signal aborts. */
  watch?(
    config: TransportConfig<'http' | 'sse'>,
    context: TransportContext,
    listener: (change: 'login' | 'logout') => void,
  ): Promise<void>;
  /** Resolves when the token exchanges under way have ended, and `store` has been offered all unsaved tokens. */
  flush?(store: StorePlugin): Promise<void>;
  /**
   * Deletes all tokens in the context's store, and revokes them where that is offered. The context belongs to no one
   * server. `configs` are those still known: they supply client secrets, which are never stored.
   */
  revokeAll?(context: TransportContext, configs?: readonly TransportConfig<'http' | 'sse'>[]): Promise<void>;
}
