import type { ToolArguments } from '../../contracts/calls.js';
import type { McpClientLike } from '../../contracts/client.js';

/** Marks an `AppClient`, and is the key of the pool option that gives one to every tenant. Only the Nest module sets it. */
export const APP_CLIENT = Symbol('AppClient');

/** The client object with the application's own tools. It stays in a manager until that closes, and keeps its names. */
export interface AppClient extends McpClientLike {
  readonly [APP_CLIENT]: true;
  /** Resolves to what is wrong with the arguments, if anything. Without a promise, the listed schema is checked. */
  checkArguments(name: string, args: ToolArguments): Promise<string | undefined> | undefined;
}

export const isAppClient = (client: McpClientLike): client is AppClient => APP_CLIENT in client;
