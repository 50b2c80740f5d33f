import type { IncomingHttpHeaders } from 'node:http';
import type { TransportConfig } from './config.js';
import type { ConnectionContext } from './context.js';
import type { StorePlugin } from './store.js';

type HttpEntry = TransportConfig<'http' | 'sse'>;

/** What the user needs in order to log in. */
export interface LoginLink {
  /** The login page. */
  readonly url: string;
  /** In the device flow, the code that the user enters or confirms on that page. It must be shown to them. */
  readonly userCode?: string;
}

/** A login that is waiting for the user. */
export interface LoginRequest extends LoginLink {
  /** The callback carries this in its `state` parameter. */
  readonly state: string;
  readonly server: string;
  readonly tenant?: string;
  /** Aborts when the login is no longer awaited. */
  readonly signal: AbortSignal;
}

/** An authorization server that a server has named, and that would get the secret, key or assertion in its config. */
export interface IssuerRequest {
  readonly issuer: string;
  readonly server: string;
  readonly tenant?: string;
  /** Aborts when the answer is no longer awaited. */
  readonly signal: AbortSignal;
}

/** A manager's OAuth settings. */
export interface OAuthOptions {
  /**
   * Whether a 401 or 403 may start a login. `login()` always may. By default, true if `openUrl` or `authorize` is
   * given, or if the process has a terminal and the manager has no tenant.
   */
  interactive?: boolean;
  /** Shows the login page, which redirects to a loopback port. By default, it is printed and opened in a browser. */
  openUrl?: (request: LoginRequest) => unknown;
  /** For web backends: sends the user to `url`, and resolves to the full URL of the redirect back to `redirectUri`. */
  authorize?: (request: LoginRequest) => Promise<string | URL>;
  /**
   * Asks whether an issuer may get the credentials of a server that has no `oauth.issuer`. `true` holds until a logout.
   * By default, none may.
   */
  confirmIssuer?: (request: IssuerRequest) => boolean | Promise<boolean>;
  /** By default, a free port on 127.0.0.1. `authorize` and `beginLogin()` need one. */
  redirectUri?: string;
  /** The name on the consent page of a client that is registered dynamically. */
  clientName?: string;
  /** The HTTPS address of a client metadata document, used where the authorization server supports one. */
  clientMetadataUrl?: string;
  /** How long the user has to log in, in milliseconds. By default, five minutes. */
  loginTimeout?: number;
}

export interface AuthorizedRequest {
  readonly method: string;
  readonly url: string;
  /** True if no caller awaits this request, so it must not start a login. */
  readonly isBackground: boolean;
}

export interface AuthorizedResponse {
  readonly statusCode?: number;
  readonly headers: IncomingHttpHeaders;
  /** The IP address that answered, unless a proxy did. OAuth requests then go to no network that is more private. */
  readonly remoteAddress?: string;
}

/**
 * Calls `send` with the headers that authorize a request, and resolves to the response. Only after a 401 or 403 may it
 * call `send` again, with other headers.
 * A cookie is sent only with the headers of the request that received it. If `login` is given, which is any id of the
 * current login, the cookie is sent with all headers of that login.
 */
export type Authorizer = <Response extends AuthorizedResponse>(
  request: AuthorizedRequest,
  send: (headers: Record<string, string>, login?: string) => Promise<Response>,
) => Promise<Response>;

/** Supplies credentials for HTTP and SSE servers. A login belongs to the context's `name` and the config's URL. */
export interface AuthPlugin {
  /** Called for each configured HTTP or SSE server, even a disabled one. The context's signal aborts on its removal. */
  register?(config: HttpEntry, context: ConnectionContext): void;
  /** Called for each HTTP or SSE transport, unless its config has `oauth: false`. */
  authorizer(config: HttpEntry, context: ConnectionContext): Authorizer | Promise<Authorizer>;
  /** Logs in, involving the user if necessary, and saves the tokens in the context's store. */
  login(config: HttpEntry, context: ConnectionContext): Promise<void>;
  /** Forgets the server's tokens. */
  logout(config: HttpEntry, context: ConnectionContext): Promise<void>;
  /** Begins a login and keeps it in the context's store, so that any process can complete it. */
  beginLogin?(config: HttpEntry, context: ConnectionContext): Promise<LoginLink>;
  /** The name of the server whose login a callback URL belongs to. It rejects if the store has no such login. */
  serverOfCallback?(callbackUrl: string | URL, context: Pick<ConnectionContext, 'store' | 'logger'>): Promise<string>;
  /** Completes a login from `beginLogin`, at most once. */
  completeLogin?(config: HttpEntry, context: ConnectionContext, callbackUrl: string | URL): Promise<void>;
  /** Calls `listener` when another manager logs in or out through the store, until the context's signal aborts. */
  watch?(config: HttpEntry, context: ConnectionContext, listener: (change: 'login' | 'logout') => void): Promise<void>;
  /** Resolves when running token requests have ended, and a write to `store` has been tried for all unsaved tokens. */
  flush?(store: StorePlugin): Promise<void>;
  /**
   * Deletes all tokens in the context's store, and revokes them where the provider supports it. The context is not that
   * of one server. `configs` are the known servers: they supply the client secrets, which are never stored.
   */
  revokeAll?(context: ConnectionContext, configs?: readonly HttpEntry[]): Promise<void>;
}
