import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable } from 'inversify';
import type { ConfirmationPlugin, ConfirmationRequest } from '../contracts/confirmation.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import type { RegisteredTool } from '../contracts/events.js';
import type { StorePlugin } from '../contracts/store.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import type { Params, Request } from '../protocol/request.js';
import { copyJson } from '../support/json/json.js';
import { quoted } from '../support/text/text.js';
import type { RoutedServer } from './pipeline.js';
import { StoredApproval } from './stored-approval.js';

/** Puts a call to the confirmation plugins, in their order. */
@injectable()
export class Confirmer {
  /** `false` if every call is allowed, so that nothing need be asked. */
  readonly isNeeded: boolean;
  readonly #plugins: readonly ConfirmationPlugin[];
  readonly #store: StorePlugin;

  constructor(
    @inject(INTERNAL_TOKENS.Confirmations) plugins: readonly ConfirmationPlugin[] | 'allow',
    @inject(INTERNAL_TOKENS.Store) store: StorePlugin,
  ) {
    this.isNeeded = plugins !== 'allow';
    this.#plugins = plugins === 'allow' ? [] : plugins;
    this.#store = store;
  }

  /** Resolves if the call may go. `tool` is what the plugins are shown of `definition`. */
  async confirm(
    request: Request,
    { connection }: RoutedServer,
    definition: Tool,
    tool: RegisteredTool,
    args: Params,
  ): Promise<void> {
    const { server } = connection;
    const denied = (reason: string, cause?: unknown): PatchbayError =>
      server.error('DENIED', `The call to ${quoted(tool.name)} was denied${reason}`, cause);

    for (const plugin of this.#plugins) {
      request.throwIfCancelled();
      const approval = new StoredApproval(this.#store, server, definition);
      let answer: unknown;
      try {
        answer = await plugin.requestConfirmation(new PendingCall(request, tool, copyJson(args), approval));
      } catch (error) {
        const lead = error instanceof PatchbayError ? '.' : ', because a confirmation plugin failed:';
        throw denied(`${lead} ${messageOf(error)}`, error);
      }
      if (answer === true) return request.throwIfCancelled();
      if (answer !== undefined) throw denied(' by the confirmation policy.');
    }
    throw denied(`, because no confirmation plugin decided. End the "confirmation" list with 'prompt' or 'allow'.`);
  }
}

/** What one plugin is shown. */
class PendingCall implements ConfirmationRequest {
  /** An own property, so that `{ ...request }` has it, with one getter for all, so that requests share a shape. */
  static readonly #SIGNAL: PropertyDescriptor = {
    enumerable: true,
    get(this: PendingCall) {
      return this.#request.signal;
    },
  };

  declare readonly signal: AbortSignal;
  readonly toolName: string;
  readonly server: string;
  readonly originalName: string;
  readonly tenant: string | undefined;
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
    this.context = request.caller?.options.context;
    this.#request = request;
    Object.defineProperty(this, 'signal', PendingCall.#SIGNAL);
  }
}
