import { type Budget, type BudgetHold, droppedMessage, type PatchbayError } from '../../src/plugin/index.js';

/** A message up to this size is never refused, so that a tenant whose budget is used up still gets small results. */
const MAX_UNCOUNTED_BYTES = 8 * 1024;

/** Counts a server's message against a tenant's budget while it is being read. Each method returns the refusal, if any. */
export class MessageCounter {
  #hold: BudgetHold | undefined;

  constructor(private readonly budget: Budget | undefined) {}

  count(bytes: number): PatchbayError | undefined {
    if (!this.budget || bytes <= MAX_UNCOUNTED_BYTES) return this.reset();
    try {
      (this.#hold ??= this.budget.hold()).set('bytes', bytes);
      return undefined;
    } catch (refusal) {
      this.reset();
      return droppedMessage(refusal);
    }
  }

  /** Checks that there is room for the whole message as text and as a parsed value. From then on the host counts what it keeps of it. */
  finish(text: string): PatchbayError | undefined {
    if (!this.budget || text.length <= MAX_UNCOUNTED_BYTES) return this.reset();
    return this.count(2 * text.length) ?? this.reset();
  }

  reset(): undefined {
    this.#hold?.release();
    this.#hold = undefined;
  }
}
