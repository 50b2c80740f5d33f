import type { WorkOwner } from '../../support/async/turns.js';
import { hasMoreValuesThan, stringifyAtAnyDepth } from '../../support/json/deep-json.js';
import { isIntegerDigits, stringifyExactly, withBigInts } from '../../support/json/exact-json.js';
import type { Schema } from '../reading.js';
import { TimeLimitError } from '../time-limit.js';
import type { SchemaRole } from './compile.js';
import { describe, reasonOf, unfinished } from './problems.js';
import type { Validate } from './validate.js';

// Work gets one short try on the event loop, and what does not finish there goes to a thread. So these limits decide
// only where a value is checked, and never whether it is refused.
const COMPILE_LIMIT = { ms: 50, maxMs: 100 };
const CHECK_MS = 20;
/** A larger schema would not compile within the limit, so it is not tried. */
const MAX_SCHEMA_VALUES = 3000;

/** What is wrong with a value, or why the check failed. It is `undefined` for a valid value. */
export type Problem = string | undefined;

let lastId = 0;

/** Checks values against one schema. */
export class SchemaCheck {
  readonly #id = ++lastId;
  /** `undefined` if all values go to the thread. */
  #validate: Validate | undefined;
  #isCompiled = false;
  #json: string | undefined;
  #hasSkipped = false;

  /** `onSkip` is called once, with the reason, if part or all of the schema cannot be checked. */
  constructor(
    private readonly schema: Schema,
    private readonly role: SchemaRole,
    private readonly onSkip: (reason: string) => void,
  ) {}

  /** False until `compile` has had a fair try. */
  get isCompiled(): boolean {
    return this.#isCompiled;
  }

  /** Rejects only if the request ends. */
  async compile(owner: WorkOwner): Promise<void> {
    if (this.#isCompiled) return;
    try {
      if (!hasMoreValuesThan(this.schema, MAX_SCHEMA_VALUES)) {
        const { compileSchema } = await import('./compile.js');
        const skip = (error: unknown): void => this.#skip(reasonOf(error));
        this.#validate = await compileSchema(this.schema, this.role, skip, { owner, ...COMPILE_LIMIT });
      }
    } catch (error) {
      owner.signal.throwIfAborted();
      if (error instanceof TimeLimitError && error.wasMachineBusy) return;
    }
    this.#isCompiled = true;
  }

  /** It returns a promise only for a slow check, and never rejects. */
  check(value: unknown, owner: WorkOwner): Problem | Promise<Problem> {
    if (value === undefined) return this.#checkMissing(owner);
    return isIntegerDigits(value) ? this.#checkDigits(value, owner) : this.#check(value, owner);
  }

  /** A server whose schema is partly unusable is not required to return structured content. */
  async #checkMissing(owner: WorkOwner): Promise<Problem> {
    if (!this.#validate) await this.#checkInThread(undefined, owner);
    return this.#hasSkipped ? undefined : 'it is missing';
  }

  /** A bare string of digits has no parent to record whether it arrived as an integer, so both readings are tried. */
  async #checkDigits(digits: string, owner: WorkOwner): Promise<Problem> {
    return (await this.#check(digits, owner)) && this.#check(BigInt(digits), owner);
  }

  #check(value: unknown, owner: WorkOwner): Problem | Promise<Problem> {
    try {
      const errors = this.#validate?.(value, { owner, ms: CHECK_MS, maxMs: CHECK_MS });
      if (errors instanceof Promise) return errors.then(describe).catch(() => this.#checkInThread(value, owner));
      return errors ? describe(errors) : this.#checkInThread(value, owner);
    } catch (error) {
      return unfinished(error);
    }
  }

  async #checkInThread(value: unknown, owner: WorkOwner): Promise<Problem> {
    try {
      const { checkInThread } = await import('./check-thread.js');
      const { problem, skipped } = await checkInThread(owner, () => ({
        id: this.#id,
        role: this.role,
        schema: (this.#json ??= stringifyExactly(this.schema)),
        value: stringifyAtAnyDepth(withBigInts(value)),
      }));
      if (skipped !== undefined) this.#skip(skipped);
      return problem;
    } catch (error) {
      return unfinished(error);
    }
  }

  #skip(reason: string): void {
    if (!this.#hasSkipped) this.onSkip(reason);
    this.#hasSkipped = true;
  }
}
