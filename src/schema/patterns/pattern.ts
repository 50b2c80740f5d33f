import { tryOrNothing } from '../../contracts/errors.js';
import { quoted } from '../../support/text/text.js';
import { type TimeLimit, withRetries } from '../time-limit.js';
import { backtrackingSteps } from './backtracking.js';
import { countUnicodeProperties, quickToCompile } from './compile-cost.js';
import type { LinearMatcher } from './linear.js';
import { type Flags, parsePattern, type Term } from './syntax.js';

/** Past these limits, even checking the syntax is slow, and that cannot be interrupted. */
const MAX_CHARACTERS = 50_000;
const MAX_UNICODE_PROPERTIES = 200;

type Matcher = Pick<RegExp, 'test'>;

/** A schema's regular expression, matched by the fastest engine that is safe for it. */
export class Pattern {
  /** A bound on the work for each character of a text. `Infinity` means that a match needs a time limit. */
  stepsPerCharacter = Infinity;
  readonly #flags: Flags = '';
  /** `undefined` if the pattern is too large to parse. */
  readonly #term: Term | undefined;
  #matcher: Matcher | undefined;
  /** The fallback for texts on which `RegExp` overflows its stack, such as some megabytes of base64. */
  #longTextMatcher: Matcher | undefined;
  #hasOverflowed = false;

  constructor(private readonly source: string) {
    if (source.length > MAX_CHARACTERS || countUnicodeProperties(source) > MAX_UNICODE_PROPERTIES) return;
    const regExp = parseRegExp(source);
    this.#flags = regExp.unicode ? 'u' : '';
    this.#term = parsePattern(source, this.#flags);
    this.#matcher = quickToCompile(regExp, this.#term);
  }

  /** Looks for a way to match in linear time: `RegExp` if it provably does, or else re2js. */
  async chooseEngine(deadline: number, limit: TimeLimit): Promise<void> {
    const term = this.#term;
    if (!term) return;
    try {
      this.stepsPerCharacter = await withRetries(() => this.#proveRegExp(term), limit).catch(() => Infinity);
      if (this.stepsPerCharacter < Infinity) return;
      const matcher = await this.#linearMatcher(term, deadline, limit);
      this.#matcher = matcher;
      this.stepsPerCharacter = matcher.stepsPerCharacter;
    } catch {
      // Neither engine is known to be safe, so matches stay under the time limit.
    }
  }

  test(text: string): boolean {
    if (!this.#matcher) throw new Error(`the pattern ${quoted(this.source)} is too complex`);
    try {
      return this.#matcher.test(text);
    } catch (error) {
      if (this.#longTextMatcher) return this.#longTextMatcher.test(text);
      this.#hasOverflowed = true;
      throw error;
    }
  }

  /** If `test` has overflowed the stack, prepares the linear engine. Returns whether the check should be retried. */
  async recover(deadline: number, limit: TimeLimit): Promise<boolean> {
    if (!this.#hasOverflowed || !this.#term) return false;
    this.#longTextMatcher ??= await this.#linearMatcher(this.#term, deadline, limit).catch(() => undefined);
    return this.#longTextMatcher !== undefined;
  }

  /** Ajv uses this as the pattern's cache key. */
  toString(): string {
    return this.source;
  }

  async #linearMatcher(term: Term, deadline: number, limit: TimeLimit): Promise<LinearMatcher> {
    return (await import('./linear.js')).linearMatcher(term, this.#flags, deadline, limit);
  }

  #proveRegExp(term: Term): number {
    if (!this.#matcher) return Infinity;
    const steps = backtrackingSteps(term, this.#flags);
    // V8 compiles on first use, once for one-byte and once for two-byte strings. This does both under the time limit.
    if (steps < Infinity) for (const text of ['a', 'a', '\u0100']) this.#matcher.test(text);
    return steps;
  }
}

/** Many servers' patterns are valid only without the `u` flag. */
function parseRegExp(source: string): RegExp {
  return tryOrNothing(() => new RegExp(source, 'u')) ?? new RegExp(source);
}
