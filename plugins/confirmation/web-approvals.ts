import { randomUUID } from 'node:crypto';
import { distinctUntilChanged, Observable } from 'rxjs';
import type { ToolArguments } from '../../src/contracts/calls.js';
import type { ConfirmationPlugin, ConfirmationRequest, DefinitionChange } from '../../src/contracts/confirmation.js';
import { PatchbayError } from '../../src/contracts/errors.js';
import type { RegisteredTool } from '../../src/contracts/events.js';
import { LONGEST_TIMER_MS, onAbort } from '../../src/support/waiting.js';
import { KeyedListeners } from '../../src/support/keyed.js';

export type ApprovalAnswer = 'once' | 'always' | 'no';

/** A call that waits for an answer. It is plain JSON, and its text comes from a server or a model: escape it. */
export interface PendingApproval {
  readonly id: string;
  readonly server: string;
  readonly toolName: string;
  readonly originalName: string;
  readonly tool: RegisteredTool;
  readonly args: ToolArguments;
  /** How the tool differs from a definition that was approved for always. */
  readonly changes: readonly DefinitionChange[];
  /** When the call is denied for want of an answer, in epoch milliseconds. */
  readonly expiresAt: number;
}

export interface WebApprovalsOptions {
  /** How long a call waits for its answer, in milliseconds. By default, five minutes. */
  readonly timeout?: number;
  /** The most calls that wait for one tenant; a further one is denied at once. By default, 100. */
  readonly maxPending?: number;
}

interface Question {
  readonly request: ConfirmationRequest;
  /** Takes the question off the list at once, even if the verdict is still to come. */
  settle(verdict: boolean | Promise<boolean>): void;
}

type Tenant = string | undefined;

const ANSWERS: readonly ApprovalAnswer[] = ['once', 'always', 'no'];
const NONE: readonly PendingApproval[] = Object.freeze([]);

/**
 * Holds each call until the application answers it. Every method works within one tenant; with none given, it sees
 * only the calls of managers that have no tenant.
 */
export class WebApprovals implements ConfirmationPlugin {
  readonly #timeout: number;
  readonly #maxPending: number;
  readonly #questions = new Map<string, Question>();
  readonly #lists = new Map<Tenant, readonly PendingApproval[]>();
  readonly #listeners = new KeyedListeners<Tenant>();
  #isClosed = false;

  constructor({ timeout = 300_000, maxPending = 100 }: WebApprovalsOptions = {}) {
    for (const [name, value] of Object.entries({ timeout, maxPending })) {
      if (typeof value === 'number' && value > 0) continue;
      throw new PatchbayError('INVALID_CONFIG', `The ${name} of WebApprovals must be a number above 0.`);
    }
    this.#timeout = Math.min(timeout, LONGEST_TIMER_MS);
    this.#maxPending = maxPending;
  }

  async requestConfirmation(request: ConfirmationRequest): Promise<boolean> {
    const { approved, changes } = await request.approval.recall();
    if (approved) return true;
    if (this.#isClosed || request.signal.aborted) return false;
    const { server, tenant } = request;
    if (this.pending(tenant).length >= this.#maxPending) {
      const message = `${this.#maxPending} calls are waiting for approval already. Answer them, or raise maxPending.`;
      throw new PatchbayError('DENIED', message, { server });
    }
    return this.#ask(request, changes);
  }

  /** The tenant's waiting calls, oldest first. */
  pending(tenant?: string): readonly PendingApproval[] {
    return this.#lists.get(tenant) ?? NONE;
  }

  /** Emits `pending(tenant)` at once and again after each change. It never errors, and completes on `close()`. */
  watch(tenant?: string): Observable<readonly PendingApproval[]> {
    return new Observable<readonly PendingApproval[]>((subscriber) => {
      const emit = (): void => {
        subscriber.next(this.pending(tenant));
        if (this.#isClosed) subscriber.complete();
      };
      subscriber.add(this.#listeners.add(tenant, emit));
      emit();
    }).pipe(distinctUntilChanged());
  }

  /** Rejects with `NOT_FOUND` unless `id` is one of this tenant's waiting calls. */
  async answer(id: string, answer: ApprovalAnswer, tenant?: string): Promise<void> {
    if (!ANSWERS.includes(answer)) {
      throw new PatchbayError('INVALID_ARGUMENTS', 'The answer must be "once", "always" or "no".');
    }
    const question = this.#questions.get(id);
    if (!question || question.request.tenant !== tenant) {
      const message = 'No call with this id is waiting. It may have been answered, withdrawn or timed out.';
      throw new PatchbayError('NOT_FOUND', message);
    }
    if (answer !== 'always') return question.settle(answer === 'once');
    const remembered = question.request.approval.remember();
    question.settle(remembered.then(() => true));
    await remembered;
    await this.#releaseTwinsOf(question.request);
  }

  /** Denies every call that waits or would have to, and completes the streams. */
  close(): void {
    this.#isClosed = true;
    for (const question of this.#questions.values()) question.settle(false);
    this.#listeners.notifyAll();
  }

  #ask(request: ConfirmationRequest, changes: readonly DefinitionChange[]): Promise<boolean> {
    const { server, toolName, originalName, tool, args, tenant, signal } = request;
    const id = randomUUID();
    const expiresAt = Date.now() + this.#timeout;
    return new Promise((resolve) => {
      const settle: Question['settle'] = (verdict) => {
        clearTimeout(timer);
        stopWatching();
        this.#questions.delete(id);
        this.#publish(
          tenant,
          this.pending(tenant).filter((pending) => pending.id !== id),
        );
        resolve(verdict);
      };
      const timer = setTimeout(() => {
        const message = `Nobody answered the request for approval within its timeout of ${this.#timeout} ms.`;
        settle(Promise.reject(new PatchbayError('DENIED', message, { server })));
      }, this.#timeout);
      const stopWatching = onAbort(signal, () => settle(false));
      this.#questions.set(id, { request, settle });
      const pending = { id, server, toolName, originalName, tool, args, changes, expiresAt };
      this.#publish(tenant, [...this.pending(tenant), pending]);
    });
  }

  /** "Always" also covers the calls to that tool which are waiting, if their definition is the one approved. */
  async #releaseTwinsOf({ tenant, server, originalName }: ConfirmationRequest): Promise<void> {
    const twins = this.pending(tenant).filter(
      (other) => other.server === server && other.originalName === originalName,
    );
    await Promise.all(
      twins.map(async ({ id }) => {
        const memory = await this.#questions.get(id)?.request.approval.recall();
        if (memory?.approved) this.#questions.get(id)?.settle(true);
      }),
    );
  }

  #publish(tenant: Tenant, list: PendingApproval[]): void {
    if (list.length === 0) this.#lists.delete(tenant);
    else this.#lists.set(tenant, Object.freeze(list));
    this.#listeners.notify(tenant);
  }
}
