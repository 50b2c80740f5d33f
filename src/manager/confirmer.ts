import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable } from 'inversify';
import type { Environment } from '../connection/server-context.js';
import type { ConfirmationPlugin } from '../contracts/confirmation.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import { quoted } from '../support/text.js';
import { onAbort } from '../support/waiting.js';
import { StoredApproval } from './approvals.js';
import type { Member } from './member.js';
import { Publisher } from './publisher.js';
import { Question, Request } from './question.js';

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
  confirm(member: Member, definition: Tool, json: string, signal: AbortSignal | undefined): Promise<void> {
    return new Promise((resolve, reject) => {
      const question = new Question();
      const withdraw = (error: unknown): void => {
        reject(error);
        question.withdraw(error);
      };
      const stopWatchingServer = onAbort(member.removed, () => withdraw(member.removed.reason));
      const stopWatchingCaller = onAbort(signal, () => withdraw(member.connection.server.aborted(signal?.reason)));
      const settle = (denial: unknown): void => {
        stopWatchingServer();
        stopWatchingCaller();
        if (denial) reject(denial);
        else resolve();
      };
      this.#ask(member, definition, json, question).then(settle, settle);
    });
  }

  async #ask(member: Member, definition: Tool, json: string, question: Question): Promise<void> {
    const { server } = member.connection;
    const { store, tenant } = this.#environment;
    const tool = this.#publisher.tools.entryFor(member.name, definition);
    const denied = (reason: string, cause?: unknown): PatchbayError =>
      server.error('DENIED', `The call to ${quoted(tool.name)} was denied${reason}`, cause);

    for (const plugin of this.#plugins) {
      if (question.isWithdrawn) return;
      const request = new Request(tool, json, tenant, new StoredApproval(store, server, definition), question);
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
