import { randomUUID } from 'node:crypto';
import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable } from 'inversify';
import type { OpenCall } from '../../connection/open-calls.js';
import type { PluginHost } from '../../contracts/context.js';
import type { DeferredCallsOptions } from '../../contracts/deferred.js';
import { messageOf } from '../../contracts/errors.js';
import { INTERNAL_TOKENS, TOKENS } from '../../contracts/tokens.js';
import type { Params, Request } from '../../protocol/request.js';
import { stringifyExactly, withDigits } from '../../support/json/exact-json.js';
import { hashOf } from '../../support/json/json.js';
import { snapshot } from '../../support/json/snapshot.js';
import { approvalHooksOf } from '../../support/mcp/internals.js';
import { storeFailure } from '../../support/storage/records.js';
import type { Deferral } from '../confirmer.js';
import type { RoutedCall } from '../send-call.js';
import { CallIndex } from './call-index.js';
import { CallRecords, type StoredCall } from './call-records.js';
import { targetOf } from './call-target.js';
import { approvalRequired, callError } from './errors.js';

const DEFAULT_TIMEOUT_MS = 24 * 60 * 60_000;

/** Stores a validated call in place of sending it. */
@injectable()
export class Deferrer {
  /** By a hash of the arguments. A middleware that retries must not leave one call to be approved several times. */
  readonly #stored = new WeakMap<OpenCall, Map<string, Promise<StoredCall>>>();

  constructor(
    @inject(TOKENS.Host) private readonly host: PluginHost,
    @inject(CallRecords) private readonly records: CallRecords,
    @inject(CallIndex) private readonly index: CallIndex,
    @inject(INTERNAL_TOKENS.DeferredCallsOptions) private readonly options: DeferredCallsOptions,
  ) {}

  /** Rejects with `APPROVAL_REQUIRED` once the call is stored. */
  async defer(request: Request, call: RoutedCall, tool: Tool, args: Params, deferrals: Deferral[]): Promise<never> {
    const [byArguments, key] = [this.#stored.get(call.open) ?? new Map<string, Promise<StoredCall>>(), hashOf(args)];
    this.#stored.set(call.open, byArguments);
    if (!byArguments.has(key)) {
      const storing = this.#store(request, call, tool, args, deferrals);
      byArguments.set(key, storing);
      this.host.waitUntil(storing.catch(() => byArguments.delete(key)));
    }
    const deferredCall = this.records.describe(await byArguments.get(key)!, { state: 'pending' });
    approvalHooksOf(request.caller?.options)?.onDeferred(deferredCall);
    throw approvalRequired(deferredCall);
  }

  async #store(
    request: Request,
    call: RoutedCall,
    tool: Tool,
    args: Params,
    deferrals: Deferral[],
  ): Promise<StoredCall> {
    const { connection } = call.route.target;
    const { toolName, changes } = deferrals[0]!;
    const { toolCallId, requestKey } = approvalHooksOf(request.caller?.options) ?? {};
    const createdAt = Date.now();
    const stored: StoredCall = {
      id: randomUUID(),
      server: connection.server.name,
      toolName,
      originalName: tool.name,
      createdAt,
      expiresAt: createdAt + (this.options.timeout ?? DEFAULT_TIMEOUT_MS),
      params: stringifyExactly({ args, meta: call.meta }),
      target: await targetOf(connection, tool),
      grants: deferrals.map(({ grant }) => grant),
      changes: changes.length > 0 ? changes : undefined,
      context: this.#shownContext(request.caller?.options.context),
      toolCallId,
      requestKey,
    };
    // The target would be that of the new config, which may be another account's.
    if (call.open.pinned)
      throw callError('CLOSED', stored, "was not stored: its server's config has changed. Make it again.");
    request.throwIfCancelled();
    await this.index.add(stored).catch(storeFailure);
    // A caller who has given up never learns the id.
    if (request.cancelReason) await this.index.drop([stored.id]);
    request.throwIfCancelled();
    return stored;
  }

  /** The result of `showContext`. If that fails, the call is stored with no context. */
  #shownContext(context: unknown): unknown {
    try {
      const shown = context === undefined ? undefined : this.options.showContext?.(context);
      return withDigits(snapshot({ shown }, 'The results', 'showContext')).shown;
    } catch (error) {
      this.host.logger.warn(`"deferredCalls.showContext" failed, so no context is shown: ${messageOf(error)}`);
      return undefined;
    }
  }
}
