import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { CallOptions, ToolArguments } from '../../contracts/calls.js';

/** Turns a tool call from a client's terms into its server's, and the result back, once the server is known. */
export interface Translator {
  toServer(server: string, args: ToolArguments): ToolArguments;
  toClient(server: string, result: CallToolResult): CallToolResult;
}

/** The gateway's own call option. Whatever passes a call's options on, as code mode does, passes this on with them. */
export const TRANSLATOR = Symbol('translator');

export interface TranslatedCallOptions extends CallOptions {
  readonly [TRANSLATOR]?: Translator;
}
