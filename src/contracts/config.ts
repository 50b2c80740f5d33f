import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import type { LoggingLevel } from '@modelcontextprotocol/sdk/types.js';
import type { ServerOAuthConfig } from './auth.js';

/** What any server's config may say, whatever its transport. Times are in milliseconds. */
export interface CommonServerOptions {
  description?: string;
  /** A disabled server is not registered. */
  disabled?: boolean;
  /** Start on first need, list from the catalogue cache, and stop when idle. */
  lazy?: boolean;
  /** Globs (`*` and `?`) on the server's own tool names. */
  includeTools?: readonly string[];
  excludeTools?: readonly string[];
  /** Globs for tools that are safe to run twice: one whose outcome is unknown is sent once more. */
  retryTools?: readonly string[];
  protocol?: 'auto' | 'legacy' | '2026-07-28';
  /** The longest silence during a call. Progress starts it afresh. */
  timeout?: number;
  /** The longest call, whatever its progress. */
  maxTotalTimeout?: number;
  connectTimeout?: number;
  idleTimeout?: number;
  /** The most requests that callers have with the server at once. Further ones wait, in order. */
  maxConcurrent?: number;
  /** The least severe log messages that the server is asked for. */
  logLevel?: LoggingLevel;
}

/** Fixed headers, or a function that is asked before each request. */
export type HeaderSource = Record<string, string> | (() => Record<string, string> | Promise<Record<string, string>>);

export interface StdioConfig {
  command: string;
  args?: readonly string[];
  /** Merged onto a small safe base. `undefined` removes a variable from it. */
  env?: Record<string, string | undefined>;
  cwd?: string;
}

export interface ScriptConfig extends Omit<StdioConfig, 'command'> {
  /** A path, or an `http(s)` URL. */
  script: string;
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
type Fields<Options> = { [Field in keyof Options]: Options[Field] };

/** A config as a transport plugin receives it: `type` is filled in, and a script is resolved to a command or URL. */
export type TransportConfig<Type extends string = string> = Fields<
  CommonServerOptions & { type: Type } & (Type extends keyof TransportConfigs
      ? TransportConfigs[Type]
      : Record<string, unknown>)
>;

export type ServerConfig =
  | { [Type in keyof TransportConfigs]: TransportConfig<Type> }[keyof TransportConfigs]
  | (CommonServerOptions & { type?: undefined } & (StdioConfig | RemoteConfig | ScriptConfig))
  | (CommonServerOptions & { type?: 'http'; baseUrl: string } & Omit<RemoteConfig, 'url'>)
  | TransportConfig;

/** A script or a `baseUrl` may stand for the `command` or `url` of a declared type. */
type OptionsOf<Type> = Type extends keyof TransportConfigs
  ?
      | TransportConfigs[Type]
      | (TransportConfigs[Type] extends { command: string } ? ScriptConfig : never)
      | (TransportConfigs[Type] extends { url: string }
          ? Omit<TransportConfigs[Type], 'url'> & ({ baseUrl: string } | { script: string })
          : never)
  : never;

/** `ServerConfig` must take any `type`, so a method infers that, and checks a declared one against its own options too. */
export type CheckedConfig<Type> = ServerConfig & { type?: Type } & ([Type] extends [keyof TransportConfigs]
    ? OptionsOf<Type> | { type?: undefined }
    : unknown);
export type CheckedConfigs<Types> = { readonly [Name in keyof Types]: CheckedConfig<Types[Name]> };

export type ServerConfigs = Readonly<Record<string, ServerConfig>>;
