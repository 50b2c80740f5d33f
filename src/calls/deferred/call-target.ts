import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import type { Connection } from '../../connection/connection.js';
import { accountIn, type GetCallerHeaders } from '../../connection/credentials.js';
import { hashOf } from '../../support/json/json.js';
import { destinationOf } from '../destination.js';

/** Hashes of what a call was asked for. An approval holds only while they are the same. */
export interface CallTarget {
  readonly tool: string;
  readonly server: string;
  readonly account: string;
  /** Whether the server's `headers` function reads who is calling. */
  readonly isPerCaller: boolean;
}

/** Call it in the async context of the caller. `isPerCaller` is given when the result is compared with a stored one. */
export async function targetOf(
  { server, catalogue }: Connection,
  tool: Tool,
  isPerCaller?: boolean,
): Promise<CallTarget> {
  const { credentials } = catalogue;
  const headers = server.settings.config.headers as GetCallerHeaders | Record<string, string>;
  try {
    isPerCaller ??= (await credentials?.isPerCaller()) ?? false;
    // Where callers differ, a token that names nobody may be another caller's, and so it cannot pass for a renewed one.
    const account =
      credentials && isPerCaller
        ? await credentials.current()
        : accountIn(typeof headers === 'function' ? await headers() : headers);
    return { tool: hashOf(tool), server: hashOf([server.address, destinationOf(server)]), account, isPerCaller };
  } catch (error) {
    throw server.expose(error, 'AUTH_REQUIRED');
  }
}

/** Completes "was not run, because …". */
export function changeIn(before: CallTarget, now: CallTarget): string | undefined {
  if (before.server !== now.server) return "its server's address or settings have changed since it was made";
  if (before.account !== now.account) return "the server's headers are not those of the user who made it";
  return before.tool === now.tool ? undefined : "the tool's definition has changed since it was made";
}
