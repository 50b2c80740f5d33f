import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import type { LoggingLevel } from '@modelcontextprotocol/sdk/types.js';

/** The fields of every server's config, whatever its transport. Times are in milliseconds. */
export interface CommonServerOptions {
  description?: string;
  /** A disabled server is not registered. */
  disabled?: boolean;
  /** Starts the server when it is first needed, lists it from the cache until then, and stops it when idle. */
  lazy?: boolean;
  /** Globs (`*` and `?`) on the server's own tool names. */
  includeTools?: readonly string[];
  excludeTools?: readonly string[];
  /** Globs for tools that are safe to run twice. A call whose outcome is unknown is sent once more. */
  retryTools?: readonly string[];
  protocol?: 'auto' | 'legacy' | '2026-07-28';
  /** How long a call may go without a response or a progress notification. */
  timeout?: number;
  /** The limit on a call's total time, even if it reports progress. */
  maxTotalTimeout?: number;
  connectTimeout?: number;
  idleTimeout?: number;
  /** The limit on concurrent requests to the server. Further ones wait in order. */
  maxConcurrent?: number;
  /** The lowest level of log messages to request from the server. */
  logLevel?: LoggingLevel;
}

/** Fixed headers, or a function that is called before each request. */
export type HeaderSource = Record<string, string> | (() => Record<string, string> | Promise<Record<string, string>>);

export interface StdioConfig {
  command: string;
  args?: readonly string[];
  /** Added to the few variables that a child inherits, such as `PATH`. `undefined` removes one of those. */
  env?: Record<string, string | undefined>;
  cwd?: string;
}

export interface ScriptConfig extends Omit<StdioConfig, 'command'> {
  /** A path, or an `http(s)` URL. */
  script: string;
}

/** The argument of an `assertion` function. */
export interface AssertionRequest {
  /** The authorization server, which is the assertion's audience. */
  readonly issuer: string;
  readonly resource: string;
  readonly scope?: string;
  /** A `fetch` for requests to an identity provider. It honours the proxy variables. */
  readonly fetch: (url: string | URL, init?: RequestInit) => Promise<Response>;
}

/** One server's OAuth settings. Without any, a client is registered dynamically and requests the server's scopes. */
export interface ServerOAuthConfig {
  /** A pre-registered client. */
  clientId?: string;
  clientSecret?: string;
  /** A PKCS #8 key in PEM. The client signs an assertion with it instead of sending a secret. */
  privateKey?: string;
  /** The key's JWS algorithm. By default, `RS256`. */
  algorithm?: string;
  /**
   * The only authorization server to trust, spelled as in its metadata. A secret, key or assertion needs this, or a
   * yes from the manager's `oauth.confirmIssuer`.
   */
  issuer?: string;
  /** Space-separated scopes to request instead of those that the server lists. */
  scope?: string;
  /** Overrides the manager's `redirectUri`. */
  redirectUri?: string;
  /** By default, `authorization_code`: the user logs in. With `device_code` they do so on another device. */
  grant?: 'authorization_code' | 'device_code' | 'client_credentials';
  /** `false` leaves out the `resource` parameter (RFC 8707), for a provider that refuses it. */
  resource?: boolean;
  /** Extra parameters for the authorization request, such as `{ access_type: 'offline' }`. */
  authorizationParams?: Record<string, string>;
  /** Returns a JWT that is exchanged for a token without a login (RFC 7523). It overrides `grant`. */
  assertion?: (request: AssertionRequest) => string | Promise<string>;
  /** Binds tokens to a key (RFC 9449). By default, only where the server requires it. */
  dpop?: boolean;
}

export interface RemoteConfig {
  url: string;
  headers?: HeaderSource;
  /** `false` never attempts OAuth. */
  oauth?: ServerOAuthConfig | false;
}

/** An `McpServer` or `Server` of either official SDK. */
export interface InMemoryServer {
  connect(transport: Transport): Promise<void>;
}

export interface InMemoryConfig {
  /** The server, or a function that makes one for each connection. */
  server: InMemoryServer | (() => InMemoryServer | Promise<InMemoryServer>);
}

/** The options of each transport, by `type`. A plugin adds its own by module augmentation. */
export interface TransportConfigs {
  stdio: StdioConfig;
  http: RemoteConfig;
  sse: RemoteConfig;
  websocket: Omit<RemoteConfig, 'oauth'>;
  'in-memory': InMemoryConfig;
}

/** Unlike an interface, a mapped type fits an index signature, so that any plugin is a `TransportPlugin<string>`. */
type PlainObjectType<Options> = { [Field in keyof Options]: Options[Field] };

/** A config as a transport plugin receives it: `type` is filled in, and a script is resolved to a command or URL. */
export type TransportConfig<Type extends string = string> = PlainObjectType<
  CommonServerOptions & { type: Type } & (Type extends keyof TransportConfigs
      ? TransportConfigs[Type]
      : Record<string, unknown>)
>;

/** A config whose `type` is inferred from its fields. */
type UntypedConfig = CommonServerOptions & { type?: undefined } & (
    | StdioConfig
    | ScriptConfig
    | RemoteConfig
    | ({ baseUrl: string } & Omit<RemoteConfig, 'url'>)
  );

/** Accepts any fields for any `type`, since a plugin does not have to declare its config type. */
export type ServerConfig =
  { [Type in keyof TransportConfigs]: TransportConfig<Type> }[keyof TransportConfigs] | UntypedConfig | TransportConfig;

export type ServerConfigs = Readonly<Record<string, ServerConfig>>;

/** A `script` may replace a `command` or a `url`, and a `baseUrl` may replace a `url`. */
type WithShorthands<Options> =
  | Options
  | (Options extends { command: string } ? ScriptConfig : never)
  | (Options extends { url: string } ? Omit<Options, 'url'> & ({ baseUrl: string } | { script: string }) : never);

/** The configs that are valid for one `type`. Those of an undeclared type cannot be checked. */
type ConfigOfType<Type> = Type extends keyof TransportConfigs
  ? CommonServerOptions & { type: string } & WithShorthands<TransportConfigs[Type]>
  : Type extends string
    ? ServerConfig
    : UntypedConfig;

/** A parameter that infers a config's `type`, and checks the config against the options declared for that type. */
export type CheckedConfig<Type> = { type?: Type } & (ConfigOfType<Type> | UntypedConfig);
export type CheckedConfigs<Types> = { readonly [Name in keyof Types]: CheckedConfig<Types[Name]> };

type KeysOf<Union> = Union extends unknown ? keyof Union : never;

/** `Valid`, with each key of `Given` that it lacks forbidden. */
type Exact<Given, Valid> = Valid & { [Key in Exclude<keyof Given, KeysOf<Valid>>]?: undefined };

type ExactConfig<Given> = Given extends undefined
  ? undefined
  : Exact<Given, ConfigOfType<Given extends { type: infer Type } ? Type : undefined>> &
      (Given extends { oauth: infer OAuth extends object } ? { oauth: Exact<OAuth, ServerOAuthConfig> } : unknown);

type ValueOf<Union, Key> = Union extends unknown ? Union[Key & keyof Union] : never;

/**
 * A constraint that checks configs by name, as in `<const Given extends ExactConfigs<Given>>`. It is for configs that
 * may be the result of a function: TypeScript allows extra keys there, so each misspelt field is forbidden by name.
 */
export type ExactConfigs<Given> = ServerConfigs & {
  readonly [Name in KeysOf<Given>]?: ExactConfig<ValueOf<Given, Name>>;
};
