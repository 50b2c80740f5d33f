import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { CallOptions, ToolArguments } from '../../contracts/calls.js';

/** Rewrites a tool call from the client's form to the server's, and the result back, once the server is known. */
export interface Translator {
  toServer(server: string, args: ToolArguments): ToolArguments;
  toClient(server: string, result: CallToolResult): CallToolResult;
}

/** The key of a call option that only the gateway sets. Code that forwards call options must keep it. */
export const TRANSLATOR = Symbol('translator');

export interface TranslatedCallOptions extends CallOptions {
  readonly [TRANSLATOR]?: Translator;
}
