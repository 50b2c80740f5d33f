import { truncate } from '../support/text/text.js';
import type { ProgramBody, UncalledFunction } from './body.js';
import { pathOf } from './program-result.js';

const MAX_NAMES = 5;

/** What is known of a program that has returned, once all its calls have ended. */
export interface Ending {
  readonly calls: number;
  readonly hasValue: boolean;
  /** Whether async work that it did not await changed the returned value afterwards. */
  readonly hasValueChanged: boolean;
  /** Whether it gave its output while such work was still waiting for a call. */
  readonly isEarly: boolean;
  /** Whether such work can never finish. */
  readonly isStuck: boolean;
  /** The server and tool of each call whose result it never took. */
  readonly ignored: readonly (readonly [string, string])[];
}

export const STUCK = 'It awaits a promise that nothing is left to settle.';

const HOW_TO_WAIT =
  'Await every async function. `forEach` does not wait: use `for…of` with `await`, or ' +
  '`await Promise.all(list.map(async …))`. Do not repeat the calls that changed something.';
export const VALUE_CHANGED = `Async work that it had not awaited changed its value after the return. ${HOW_TO_WAIT}`;
const EARLY = `The program ended before async work that it had not awaited. If its output lacks those results: ${HOW_TO_WAIT}`;
const HOW_TO_RUN = 'If that is not intended, write the steps at the top level, with `await`. `tools` is a global.';

/** For the logs of a program that succeeds: what may be a mistake, and may as well be what the model meant. */
export function notesOf({ uncalled, usesTools }: ProgramBody, ending: Ending): string[] {
  const { calls, hasValue, isEarly, isStuck, ignored } = ending;
  const missed = uncalled.filter(({ mayCallTools }) => (calls > 0 ? mayCallTools : usesTools || !hasValue));
  const paths = [...new Set(ignored.map((names) => pathOf(...names)))].slice(0, MAX_NAMES);
  return [
    missed.length > 0 && `${neverCalled(missed)} ${HOW_TO_RUN}`,
    missed.length === 0 && usesTools && calls === 0 && `No tool was called. ${HOW_TO_RUN}`,
    isStuck && 'Some async work never finished: it awaits a promise that nothing is left to settle.',
    isEarly && EARLY,
    paths.length > 0 && `Called with no await, so the program never saw the result: ${paths.join(', ')}.`,
  ].flatMap((note) => (note ? `[${note}]` : []));
}

function neverCalled(functions: readonly UncalledFunction[]): string {
  const names = functions.slice(0, MAX_NAMES).map(({ name }) => (name ? truncate(name, 100) : '(anonymous)'));
  return `The function${names.length > 1 ? `s ${names.join(', ')} were` : ` ${names[0]} was`} never called.`;
}
