import type { ErrorObject } from 'ajv';
import { messageOf } from '../../contracts/errors.js';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { truncate } from '../../support/text/text.js';

// The wording of a check's outcome.

const MAX_PROBLEMS = 5;
const MAX_DETAIL_CHARACTERS = 300;
const MAX_PROBLEM_CHARACTERS = 1000;

export const reasonOf = (error: unknown): string => truncate(messageOf(error), MAX_DETAIL_CHARACTERS);

export function unfinished(error: unknown): string {
  const reason = error instanceof RangeError ? 'the value or the schema is nested too deeply' : reasonOf(error);
  return `the check could not finish, since ${reason}`;
}

export function describe(errors: readonly ErrorObject[]): string | undefined {
  if (errors.length === 0) return undefined;
  const problems = errors.slice(0, MAX_PROBLEMS).map(({ instancePath, message, params }) => {
    const where = instancePath === '' ? '' : `"${instancePath.slice(1).replaceAll('/', '.')}" `;
    const detail: unknown =
      params.allowedValues ?? params.allowedValue ?? params.additionalProperty ?? params.unevaluatedProperty;
    const shown = detail === undefined ? '' : ` (${truncate(stringifyExactly(detail), MAX_DETAIL_CHARACTERS)})`;
    return truncate(`${where}${message}${shown}`, MAX_PROBLEM_CHARACTERS);
  });
  const more = errors.length - problems.length;
  return problems.join('; ') + (more > 0 ? `; and ${more} more` : '');
}
