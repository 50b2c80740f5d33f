import { truncate } from '../support/text/text.js';
import { HOW_TO_WAIT } from './advice.js';
import type { ProgramBody, UncalledFunction } from './body.js';
import { pathOf } from './program-result.js';

const MAX_NAMES = 5;

/** What is known of a program that has returned, once all its calls have ended. */
export interface Ending {
  readonly calls: number;
  readonly hasOutput: boolean;
  /** Whether it returned or logged something while async work that it did not await was still running. */
  readonly isPremature: boolean;
  /** Whether such work can never finish. */
  readonly isStuck: boolean;
  /** The server and tool of each call whose result it never took. */
  readonly ignored: readonly (readonly [string, string])[];
}

export const STUCK = 'It awaits a promise that nothing is left to settle.';

/** Why a program that threw nothing must still not count as a success. */
export function faultOf({ uncalled, usesTools }: ProgramBody, ending: Ending): string | undefined {
  if (ending.isPremature) {
    return (
      'It gave its output before async work that it had not awaited was done, so the output may lack those results. ' +
      `Await every async function. ${HOW_TO_WAIT} Do not repeat the calls that changed something.`
    );
  }
  if (ending.isStuck && !ending.hasOutput) return STUCK;
  if (ending.calls > 0) return undefined;
  const missed = uncalled.filter(({ mayCallTools }) => mayCallTools || !ending.hasOutput);
  const remedy = 'Write the steps at the top level, or end with `return await` and a call. `tools` is a global.';
  if (missed.length > 0) return `${neverCalled(missed)} ${remedy}`;
  return usesTools && !ending.hasOutput ? `The code that calls tools never ran. ${remedy}` : undefined;
}

/** For the logs of a program that succeeds. A promise that is only tested, as by `if`, shows no other sign. */
export function notesOf({ uncalled }: ProgramBody, ignored: Ending['ignored']): string[] {
  const missed = uncalled.filter(({ mayCallTools }) => mayCallTools);
  const paths = [...new Set(ignored.map((names) => pathOf(...names)))].slice(0, MAX_NAMES);
  return [
    ...(missed.length > 0 ? [`[${neverCalled(missed)}]`] : []),
    ...(paths.length > 0 ? [`[Called with no await, so the program never saw the result: ${paths.join(', ')}.]`] : []),
  ];
}

function neverCalled(functions: readonly UncalledFunction[]): string {
  const names = functions.slice(0, MAX_NAMES).map(({ name }) => (name ? truncate(name, 100) : '(anonymous)'));
  return `The function${names.length > 1 ? `s ${names.join(', ')} were` : ` ${names[0]} was`} never called.`;
}
