import { mayMatchNonAscii, type Term } from './syntax.js';

/** In units of about one ASCII character. The worst patterns of this size take V8 some tens of milliseconds. */
const MAX_COMPILE_SIZE = 1500;
const BRANCH_SIZE = 4;
const NON_ASCII_SIZE = 25;
const UNICODE_PROPERTY_SIZE = 100;
const MAX_EMPTY_PATHS = 64;
/** V8 unrolls a repeat of up to this many copies. */
const MAX_UNROLLED = 6;

interface CompileCost {
  readonly size: number;
  readonly canBeEmpty: boolean;
  /** An upper bound on the ways to pass through any stretch of the term without consuming a character. */
  readonly emptyPaths: number;
}

/**
 * An equivalent `RegExp` that V8 compiles quickly, or `undefined`. No time limit can interrupt that compilation, which
 * takes seconds for a few hundred Unicode classes and doubles with each `(a?|b?)`.
 */
export function quickToCompile(regExp: RegExp, pattern: Term): RegExp | undefined {
  const { size, canBeEmpty, emptyPaths } = costOf(pattern);
  if (size > MAX_COMPILE_SIZE || emptyPaths > MAX_EMPTY_PATHS) return undefined;
  // V8 takes most of a second to optimise an unanchored search for nine `\p{L}`. An explicit prefix avoids that.
  return regExp.unicode && !canBeEmpty ? new RegExp(`^[^]*?(?:${regExp.source})`, 'u') : regExp;
}

export function countUnicodeProperties(source: string): number {
  return source.split(/\\p\{/i).length - 1;
}

function costOf(term: Term): CompileCost {
  switch (term.kind) {
    case 'character': {
      const classSize = mayMatchNonAscii(term.source) ? NON_ASCII_SIZE + term.source.length : 1;
      const size = classSize + countUnicodeProperties(term.source) * UNICODE_PROPERTY_SIZE;
      return { size, canBeEmpty: false, emptyPaths: 1 };
    }
    case 'assertion':
      return { size: 1, canBeEmpty: true, emptyPaths: 1 };
    case 'sequence':
      return term.terms.map(costOf).reduce(
        (a, b) => ({
          size: a.size + b.size,
          canBeEmpty: a.canBeEmpty && b.canBeEmpty,
          emptyPaths: a.emptyPaths * b.emptyPaths,
        }),
        { size: 0, canBeEmpty: true, emptyPaths: 1 },
      );
    case 'choice':
      return term.terms.map(costOf).reduce((a, b) => ({
        size: a.size + b.size + BRANCH_SIZE,
        canBeEmpty: a.canBeEmpty || b.canBeEmpty,
        emptyPaths: a.canBeEmpty && b.canBeEmpty ? a.emptyPaths + b.emptyPaths : Math.max(a.emptyPaths, b.emptyPaths),
      }));
    case 'repeat': {
      const { size, canBeEmpty, emptyPaths } = costOf(term.body);
      return {
        size: size + BRANCH_SIZE,
        canBeEmpty: canBeEmpty || term.min === 0,
        emptyPaths: (emptyPaths + Number(canBeEmpty)) ** Math.min(term.min + 1, MAX_UNROLLED),
      };
    }
    default: {
      const { size, emptyPaths } = costOf(term.body);
      return { size: size + BRANCH_SIZE, canBeEmpty: true, emptyPaths };
    }
  }
}
