import {
  type ConfirmationPlugin,
  type ConfirmationRequest,
  type DefinitionChange,
  PatchbayError,
  type RegisteredTool,
  type ToolArguments,
} from '../../src/plugin/index.js';
import { type PendingListOptions, WebRequests } from './web-requests.js';

export type ApprovalAnswer = 'once' | 'always' | 'no';

/** A call that waits for an answer. It is plain JSON, and its text comes from a server or a model: escape it. */
export interface PendingApproval {
  readonly id: string;
  readonly server: string;
  readonly toolName: string;
  readonly originalName: string;
  readonly tool: RegisteredTool;
  /** A `bigint` is shown as a string of its digits. */
  readonly args: ToolArguments;
  /** How the tool differs from a definition that was approved with "always". */
  readonly changes: readonly DefinitionChange[];
  /** What the option `showContext` picks from the call's `context`. */
  readonly context?: unknown;
  /** When the call is denied if it has no answer, in epoch milliseconds. */
  readonly expiresAt: number;
}

export interface WebApprovalsOptions extends PendingListOptions {}

const ANSWERS: readonly ApprovalAnswer[] = ['once', 'always', 'no'];

/**
 * Holds each call until the application answers it. Every method works within one tenant; with none given, it sees
 * only the calls of managers that have no tenant.
 */
export class WebApprovals extends WebRequests<PendingApproval, ApprovalAnswer> implements ConfirmationPlugin {
  constructor(options: WebApprovalsOptions = {}) {
    super({ className: 'WebApprovals', noun: 'call', kind: 'pending-call' }, options);
  }

  async requestConfirmation(request: ConfirmationRequest): Promise<boolean> {
    const { server, toolName, originalName, tool, args, approval } = request;
    const { approved, changes } = await approval.recall();
    if (approved) return true;
    const shown = { server, toolName, originalName, tool, args, changes };
    const outcome = await this.holdRequest(request, shown, {
      // "Always" also covers the calls to that tool which are waiting, if their definition is the one approved.
      onAnswer: async (answer) => answer === 'always' && approval.remember().then(() => true),
      isRelated: (other) => other.server === server && other.originalName === originalName,
      recheck: async () => ((await approval.recall()).approved ? 'once' : undefined),
    });
    if (outcome.type === 'answered') return outcome.answer === 'once' || outcome.answer === 'always';
    if (outcome.type === 'withdrawn') return false;
    const { timeout, maxPending } = this.requestSettings;
    const message =
      outcome.type === 'timeout'
        ? `Nobody answered the request for approval within its timeout of ${timeout} ms.`
        : `${maxPending} calls are waiting for approval already. Answer them, or raise maxPending.`;
    throw new PatchbayError('DENIED', message, { server });
  }

  /** Rejects with `NOT_FOUND` unless `id` is one of this tenant's waiting calls and this answer is the first. */
  async answer(id: string, answer: ApprovalAnswer, tenant?: string): Promise<void> {
    if (!ANSWERS.includes(answer)) {
      throw new PatchbayError('INVALID_ARGUMENTS', 'The answer must be "once", "always" or "no".');
    }
    return this.answerRequest(id, answer, tenant);
  }
}
