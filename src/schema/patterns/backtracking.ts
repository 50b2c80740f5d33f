import { type Flags, namesNonAscii, type Term } from './syntax.js';

/** A pattern that needs more steps for each character of the text counts as unsafe. */
const MAX_STEPS_PER_CHARACTER = 400;
/** More paths than this in one state suggest that their number grows with the text. */
const MAX_AMBIGUITY = 8;
/** The limits at which the search for a bound gives up. */
const MAX_EXPLORED_STEPS = 100_000;
const MAX_STATES = 20_000;
/** A longer repeat is treated as unbounded, which can only add paths. */
const MAX_COPIES = 16;
/** ASCII, and one other character of each kind that `.` and `\s` distinguish: a space, a line separator, a letter. */
const ALPHABET = [...Array.from({ length: 128 }, (_, code) => String.fromCharCode(code)), '\u00a0', '\u2028', '\u0100'];

/** A state of the pattern's NFA. One with no `character` consumes no input. */
interface AutomatonState {
  readonly id: number;
  readonly next: AutomatonState[];
  readonly character?: string;
  readonly isStartAnchor?: boolean;
}

class NoProof extends Error {}

/**
 * The most steps that a backtracking engine can take for each character of any text, or `Infinity` if no bound is
 * found.
 *
 * At worst, such an engine tries every NFA path that matches a prefix of the text. So this runs a subset construction
 * that keeps duplicate states. If it finds finitely many combinations, the largest gives the bound.
 */
export function backtrackingSteps(pattern: Term, flags: Flags): number {
  try {
    const { start, characters } = buildAutomaton(pattern);
    return explore(start, characterClasses(characters, flags));
  } catch (error) {
    if (error instanceof NoProof) return Infinity;
    throw error;
  }
}

function buildAutomaton(pattern: Term): { start: AutomatonState; characters: Set<string> } {
  const characters = new Set<string>();
  let count = 0;

  function state(next: AutomatonState[], more?: Pick<AutomatonState, 'character' | 'isStartAnchor'>): AutomatonState {
    if (count > MAX_STATES) throw new NoProof();
    return { id: count++, next, ...more };
  }

  function build(term: Term, next: AutomatonState): AutomatonState {
    switch (term.kind) {
      case 'character':
        characters.add(term.source);
        return state([next], { character: term.source });
      case 'assertion':
        // Other assertions are assumed to hold, which can only add paths.
        return state([next], { isStartAnchor: term.source === '^' });
      case 'sequence':
        return term.terms.reduceRight((rest, part) => build(part, rest), next);
      case 'choice':
        return state(term.terms.map((part) => build(part, next)));
      case 'lookahead':
        return state([build(term.body, state([])), next]);
      case 'repeat':
        return buildRepeat(term, next);
      default:
        throw new NoProof();
    }
  }

  function buildRepeat({ body, min, max }: Extract<Term, { kind: 'repeat' }>, next: AutomatonState): AutomatonState {
    let first = next;
    if (max > MAX_COPIES) {
      first = state([next]);
      first.next.push(build(body, first));
    } else for (let copy = min; copy < max; copy++) first = state([build(body, first), next]);
    for (let copy = 0; copy < Math.min(min, MAX_COPIES); copy++) first = build(body, first);
    return first;
  }

  return { start: build(pattern, state([])), characters };
}

/** For each kind of character that the pattern can tell apart, the terms that may match it. */
function characterClasses(characters: ReadonlySet<string>, flags: Flags): ReadonlySet<string>[] {
  const matchers = [...characters].map((source) => ({ source, regExp: new RegExp(source, flags) }));
  const classes = ALPHABET.map((letter) =>
    matchers
      .filter(({ source, regExp }) => (letter > '\x7f' && namesNonAscii(source)) || regExp.test(letter))
      .map(({ source }) => source),
  );
  return [...new Map(classes.map((sources) => [JSON.stringify(sources), new Set(sources)])).values()];
}

function explore(start: AutomatonState, classes: readonly ReadonlySet<string>[]): number {
  /** Each combination lists a state once for every path that has reached it. */
  const combinations = new Map<string, AutomatonState[]>();
  let maxSteps = 0;
  let work = 0;

  function advance(pending: AutomatonState[], isAtStart: boolean): void {
    const waiting: AutomatonState[] = [];
    let steps = 0;
    for (let state = pending.pop(); state; state = pending.pop()) {
      if (++steps > MAX_STEPS_PER_CHARACTER || ++work > MAX_EXPLORED_STEPS) throw new NoProof();
      if (state.character !== undefined) waiting.push(state);
      else if (isAtStart || !state.isStartAnchor) pending.push(...state.next);
    }
    maxSteps = Math.max(maxSteps, steps);
    const ids = waiting.map(({ id }) => id).sort((a, b) => a - b);
    if (ids.some((id, index) => id === ids[index + MAX_AMBIGUITY])) throw new NoProof();
    combinations.set(ids.join(), waiting);
  }

  advance([start], true);
  for (const waiting of combinations.values()) {
    for (const matching of classes) {
      const moved = waiting.filter(({ character = '' }) => matching.has(character)).flatMap(({ next }) => next);
      // A search starts again at each position.
      advance([start, ...moved], false);
    }
  }
  return maxSteps;
}
