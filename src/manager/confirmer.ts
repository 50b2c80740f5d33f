import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable } from 'inversify';
import type { Environment } from '../connection/server-context.js';
import type { ToolArguments } from '../contracts/calls.js';
import type { ConfirmationPlugin, ConfirmationRequest } from '../contracts/confirmation.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import { quoted } from '../support/text.js';
import { onAbort } from '../support/waiting.js';
import { StoredApproval } from './approvals.js';
import type { Member } from './member.js';
import { Publisher } from './publisher.js';

/** Puts a call to the confirmation plugins, in their order. */
@injectable()
export class Confirmer {
  readonly #plugins: readonly ConfirmationPlugin[];
  readonly #environment: Environment;
  readonly #publisher: Publisher;

  constructor(
    @inject(INTERNAL_TOKENS.Confirmations) plugins: readonly ConfirmationPlugin[],
    @inject(INTERNAL_TOKENS.Environment) environment: Environment,
    @inject(Publisher) publisher: Publisher,
  ) {
    this.#plugins = plugins;
    this.#environment = environment;
    this.#publisher = publisher;
  }

  /** Resolves if the call may go. An abort or the server's removal rejects at once, whatever a plugin does. */
  async confirm(member: Member, definition: Tool, json: string, signal: AbortSignal | undefined): Promise<void> {
    // Its signal is made on first use, so a plugin that answers at once pays nothing for it.
    const withdrawal = new AbortController();
    const stops: (() => void)[] = [];
    try {
      await new Promise<void>((resolve, reject) => {
        let isWithdrawn = false;
        const withdraw = (error: unknown): void => {
          isWithdrawn = true;
          reject(error);
          withdrawal.abort(error);
        };
        stops.push(
          onAbort(member.removed, () => withdraw(member.removed.reason)),
          onAbort(signal, () => withdraw(member.connection.server.aborted(signal?.reason))),
        );
        this.#ask(member, definition, json, withdrawal, () => isWithdrawn).then(resolve, reject);
      });
    } finally {
      for (const stop of stops) stop();
    }
    member.removed.throwIfAborted();
  }

  async #ask(
    { name, connection: { server } }: Member,
    definition: Tool,
    json: string,
    withdrawal: AbortController,
    isWithdrawn: () => boolean,
  ): Promise<void> {
    const { store, tenant } = this.#environment;
    const tool = this.#publisher.tools.entryFor(name, definition);
    const denied = (reason: string, cause?: unknown): PatchbayError =>
      server.error('DENIED', `The call to ${quoted(tool.name)} was denied${reason}`, cause);

    for (const plugin of this.#plugins) {
      if (isWithdrawn()) return;
      const request: ConfirmationRequest = {
        toolName: tool.name,
        args: JSON.parse(json) as ToolArguments,
        server: name,
        originalName: tool.originalName,
        tool,
        tenant,
        approval: new StoredApproval(store, server, definition),
        get signal() {
          return withdrawal.signal;
        },
      };
      let answer: unknown;
      try {
        answer = await plugin.requestConfirmation(request);
      } catch (error) {
        const lead = error instanceof PatchbayError ? '.' : ', because a confirmation plugin failed:';
        throw denied(`${lead} ${messageOf(error)}`, error);
      }
      if (answer === true) return;
      if (answer !== undefined) throw denied(' by the confirmation policy.');
    }
    throw denied(`, because no confirmation plugin decided. End the "confirmation" list with 'prompt' or 'allow'.`);
  }
}
