import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { ServerConfig } from '../contracts/config.js';
import { PatchbayError } from '../contracts/errors.js';
import type { LockSource } from '../contracts/lock.js';
import { withBigInts } from '../support/json/exact-json.js';
import { isRecord } from '../support/json/json.js';
import { LockFile } from '../support/lock-file/lock-file.js';
import { offersOf } from '../support/lock-file/offers.js';
import { toToolResult } from '../support/mcp/tool-result.js';
import { suggestionFor } from '../support/text/suggest.js';
import { quoted } from '../support/text/text.js';
import { standInFor } from './stand-in.js';

/**
 * Gets arguments that fit the tool's real schema. It returns a tool result, text, or any other JSON value, which becomes
 * text and, if it is an object, `structuredContent`. An error that it throws becomes a result with `isError`.
 */
// oxlint-disable-next-line typescript/no-explicit-any -- a test types or destructures the arguments as it likes
export type FakeTool = (args: any) => unknown;

/** By server, and by the server's own name for the tool. */
export type FakeTools = Readonly<Record<string, Readonly<Record<string, FakeTool>>>>;

/** A config for each server of the lock. It runs in this process, and lists the real server's tools and prompts. */
export function fakeServers(lock: LockSource, handlers: FakeTools = {}): Record<string, ServerConfig> {
  const file = LockFile.read(lock);
  checkHandlers(file, handlers);
  const configs = [...file.servers].map(([server, entry]) => {
    const callTool = async (name: string, args: object): Promise<CallToolResult> => {
      const own = Object.hasOwn(handlers, server) ? handlers[server]! : {};
      if (!Object.hasOwn(own, name))
        throw new Error(`The fake of the tool ${quoted(name)} has no handler. Give it one in fakeServers.`);
      try {
        return toToolResult(await own[name]!(withBigInts(args)));
      } catch (error) {
        return {
          isError: true,
          content: [{ type: 'text', text: error instanceof Error ? error.message : String(error) }],
        };
      }
    };
    return [server, standInFor(entry, { callTool })];
  });
  return Object.fromEntries(configs) as Record<string, ServerConfig>;
}

/** A handler that nothing can call is a mistake in the test, or is for a tool that its server has dropped. */
function checkHandlers({ servers }: LockFile, handlers: FakeTools): void {
  const refuse = (problem: string): never => {
    throw new PatchbayError('INVALID_CONFIG', `fakeServers ${problem}`);
  };
  if (!isRecord(handlers) || !Object.values(handlers).every(isRecord))
    refuse('takes its handlers as { server: { tool: (args) => result } }.');
  for (const [server, tools] of Object.entries(handlers)) {
    const entry =
      servers.get(server) ??
      refuse(`has handlers for ${quoted(server)}, which the lock lacks.${suggestionFor(server, servers.keys())}`);
    const names = new Set(offersOf(entry).flatMap((offer) => Object.keys(offer.tools ?? {})));
    for (const [name, handler] of Object.entries(tools)) {
      const subject = `${quoted(name)} of ${quoted(server)}`;
      if (!names.has(name)) refuse(`has a handler for ${subject}, which the lock lacks.${suggestionFor(name, names)}`);
      if (typeof handler !== 'function') refuse(`needs the handler for ${subject} to be a function.`);
    }
  }
}
