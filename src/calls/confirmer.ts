import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable } from 'inversify';
import type { ServerContext } from '../connection/server-context.js';
import type { ConfirmationPlugin, ConfirmationRequest } from '../contracts/confirmation.js';
import type { DefinitionChange } from '../contracts/definition-change.js';
import type { PluginHost } from '../contracts/context.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import type { RegisteredTool } from '../contracts/events.js';
import type { StorePlugin } from '../contracts/store.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import type { Params, Request } from '../protocol/request.js';
import { copyJson } from '../support/json/json.js';
import { quoted } from '../support/text/text.js';
import type { ToolsetConfirmation } from '../toolsets/call-rules.js';
import type { RoutedServer } from './pipeline.js';
import { type ApprovalGrant, StoredApproval } from './stored-approval.js';

/** The policy `'defer'`. It is never asked, since its answer is neither yes nor no. */
export const DEFER: ConfirmationPlugin = { requestConfirmation: async () => false };

/** A manager's or a toolset's `'defer'` has left a call to a later decision. */
export interface Deferral {
  /** The tool's name in that manager or toolset. */
  readonly toolName: string;
  readonly changes: readonly DefinitionChange[];
  /** What "always" would store. */
  readonly grant: ApprovalGrant;
}

/** Asks the confirmation plugins about a call, in order, until one decides. */
@injectable()
export class Confirmer {
  /** `false` if every call is allowed without confirmation. */
  readonly isNeeded: boolean;
  /** Whether the manager's own policy ends with `'defer'`. */
  readonly defers: boolean;
  readonly #plugins: readonly ConfirmationPlugin[];

  constructor(
    @inject(INTERNAL_TOKENS.Confirmations) plugins: readonly ConfirmationPlugin[] | 'allow',
    @inject(INTERNAL_TOKENS.Store) private readonly store: StorePlugin,
  ) {
    this.isNeeded = plugins !== 'allow';
    this.#plugins = plugins === 'allow' ? [] : plugins;
    this.defers = this.#plugins.includes(DEFER);
  }

  /**
   * Asks each toolset and then the manager, and rejects if one denies the call. It may be sent only if the result is
   * empty. `tool` is the copy of `definition` that plugins see.
   */
  async confirm(
    request: Request,
    { connection: { server } }: RoutedServer,
    definition: Tool,
    tool: RegisteredTool,
    args: Params,
    ofToolsets: readonly ToolsetConfirmation[] = [],
  ): Promise<Deferral[]> {
    const deferrals: Deferral[] = [];
    const ask = async (
      plugins: readonly ConfirmationPlugin[],
      shown: RegisteredTool,
      toolset?: string,
    ): Promise<void> => {
      const approval = new StoredApproval(this.store, server, definition, toolset);
      if ((await this.#ask(request, server, plugins, shown, args, approval)) === 'allow') return;
      const { approved, changes } = await approval.recall();
      request.throwIfCancelled();
      if (!approved) deferrals.push({ toolName: shown.name, changes, grant: approval.grant });
    };
    for (const { plugins, name, key } of ofToolsets) await ask(plugins, { ...tool, name }, key);
    // Under the manager's name, so that renaming a tool cannot take it out of a rule.
    if (this.isNeeded) await ask(this.#plugins, tool);
    return deferrals;
  }

  async #ask(
    request: Request,
    server: ServerContext,
    plugins: readonly ConfirmationPlugin[],
    tool: RegisteredTool,
    args: Params,
    approval: StoredApproval,
  ): Promise<'allow' | 'defer'> {
    for (const plugin of plugins) {
      request.throwIfCancelled();
      if (plugin === DEFER) return 'defer';
      let answer: unknown;
      try {
        answer = await plugin.requestConfirmation(new CallToConfirm(request, tool, copyJson(args), approval));
      } catch (error) {
        const lead = error instanceof PatchbayError ? '.' : ', because a confirmation plugin failed:';
        throw denied(server, tool, `${lead} ${messageOf(error)}`, error);
      }
      request.throwIfCancelled();
      if (answer === true) return 'allow';
      if (answer !== undefined) throw denied(server, tool, ' by the confirmation policy.');
    }
    const advice = `End the "confirmation" list with 'prompt', 'defer' or 'allow'.`;
    throw denied(server, tool, `, because no confirmation plugin decided. ${advice}`);
  }
}

function denied(server: ServerContext, tool: RegisteredTool, reason: string, cause?: unknown): PatchbayError {
  return server.error('DENIED', `The call to ${quoted(tool.name)} was denied${reason}`, cause);
}

/** The request that one confirmation plugin receives. */
class CallToConfirm implements ConfirmationRequest {
  /** `signal` is a getter because making one is slow, and an own property so that `{ ...request }` copies it. */
  static readonly #SIGNAL: PropertyDescriptor = {
    enumerable: true,
    get(this: CallToConfirm) {
      return this.#request.signal;
    },
  };

  declare readonly signal: AbortSignal;
  readonly toolName: string;
  readonly server: string;
  readonly originalName: string;
  readonly tenant: string | undefined;
  readonly host: PluginHost;
  readonly context: unknown;
  readonly #request: Request;

  constructor(
    request: Request,
    readonly tool: RegisteredTool,
    readonly args: ConfirmationRequest['args'],
    readonly approval: ConfirmationRequest['approval'],
  ) {
    this.toolName = tool.name;
    this.server = tool.server;
    this.originalName = tool.originalName;
    this.tenant = request.caller?.tenant;
    this.host = request.caller!.host!;
    this.context = request.caller?.options.context;
    this.#request = request;
    Object.defineProperty(this, 'signal', CallToConfirm.#SIGNAL);
  }
}
