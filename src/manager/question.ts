import type { ToolArguments } from '../contracts/calls.js';
import type { ApprovalMemory, ConfirmationRequest } from '../contracts/confirmation.js';
import type { RegisteredTool } from '../contracts/events.js';

/** Whether one call still wants its answer. A signal costs as much as the rest of the call, so it is made on demand. */
export class Question {
  isWithdrawn = false;
  #controller: AbortController | undefined;

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  withdraw(reason: unknown): void {
    this.isWithdrawn = true;
    (this.#controller ??= new AbortController()).abort(reason);
  }
}

/** What one plugin is shown, with a copy of the arguments of its own. */
export class Request implements ConfirmationRequest {
  /** An own property, so that `{ ...request }` has it, with one getter for all, so that requests share a shape. */
  static readonly #SIGNAL: PropertyDescriptor = {
    enumerable: true,
    get(this: Request) {
      return this.#question.signal;
    },
  };

  declare readonly signal: AbortSignal;
  readonly toolName: string;
  readonly server: string;
  readonly originalName: string;
  readonly args: ToolArguments;
  readonly #question: Question;

  constructor(
    readonly tool: RegisteredTool,
    json: string,
    readonly tenant: string | undefined,
    readonly approval: ApprovalMemory,
    question: Question,
  ) {
    this.toolName = tool.name;
    this.server = tool.server;
    this.originalName = tool.originalName;
    this.args = JSON.parse(json) as ToolArguments;
    this.#question = question;
    Object.defineProperty(this, 'signal', Request.#SIGNAL);
  }
}
