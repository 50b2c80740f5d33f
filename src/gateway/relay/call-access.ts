import { AsyncResource } from 'node:async_hooks';
import { isDeepStrictEqual } from 'node:util';
import type { ToolReference } from '../../contracts/tool-provider.js';
import type { Fields } from '../../rpc/messages.js';
import { ignore } from '../../support/async/waiting.js';
import { internalsOf } from '../../support/mcp/internals.js';
import { currentTool } from '../../support/mcp/providers.js';
import type { RelayedCall } from './relayed-call.js';

/** What the provider of `call` binds for a tool or, without one, for all its tools. */
export async function boundValuesOf(call: RelayedCall, tool: ToolReference | undefined): Promise<Fields> {
  return (await internalsOf(call.provider)?.boundValues?.(tool, call.options)) ?? {};
}

/**
 * Decides which later requests may reach a task or a suspended call. The request must be the same user's, as far
 * as that is known, and its toolset must show what the call uses and bind the same values.
 */
export class CallAccess {
  /** A bound function may read the user from the async context. */
  readonly #boundValues = AsyncResource.bind((tool?: ToolReference) => boundValuesOf(this.call, tool));

  /** Create it in the async context of the request that made the call. */
  constructor(private readonly call: RelayedCall) {}

  async allows(later: RelayedCall): Promise<boolean> {
    const { provider, origin } = later;
    if (origin.session.user !== this.call.origin.session.user) return false;
    if (provider === this.call.provider && internalsOf(provider)?.key === undefined) return true;
    try {
      const { tool } = this.call;
      // Unlike `isShownBy`, this finds a caller's private tools too.
      if (tool && (await currentTool(provider, tool).catch(ignore))) return await this.#bindsAlike(later, tool);
      // The call is a program's, say, or its server has dropped the tool since.
      return this.call.isShownBy(provider) && (await this.#bindsAlike(later, undefined));
    } catch (error) {
      later.origin.session.debug(error);
      return false;
    }
  }

  async #bindsAlike(later: RelayedCall, tool: ToolReference | undefined): Promise<boolean> {
    const own = await this.#boundValues(tool);
    const other = await boundValuesOf(later, tool);
    const differing = Object.keys({ ...own, ...other }).filter((name) => !isDeepStrictEqual(own[name], other[name]));
    if (differing.length === 0) return true;
    // A value that changes by itself, such as the time or a random id, says nothing about who is calling.
    const again = await this.#boundValues(tool);
    return differing.every((name) => Object.hasOwn(other, name) && !isDeepStrictEqual(own[name], again[name]));
  }
}
