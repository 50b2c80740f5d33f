import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import type { Logger } from 'winston';
import { messageOf } from '../../contracts/errors.js';
import { isIntegerDigits, stringifyExactly } from '../../support/json/exact-json.js';
import { quoted, truncate } from '../../support/text/text.js';
import type { SchemaRole } from './compile.js';
import { extraTimeFor } from './cost.js';
import type { Schema } from '../reading.js';
import { TimeLimitError } from '../time-limit.js';
import type { ValidationErrors } from './validate.js';

/**
 * Gives a description of what is wrong with a value, or of why the check failed, and `undefined` if it is valid. It
 * returns a promise only for a slow check, and never rejects.
 */
export type Check = (value: unknown) => string | undefined | Promise<string | undefined>;

export interface ToolChecks {
  readonly input: Check;
  readonly output: Check | undefined;
}

/** If a value's size would add less time than this, the timeout was the schema's fault, and no thread is tried. */
const MIN_EXTRA_MS = 50;
const MAX_PROBLEMS = 5;
const MAX_DETAIL_CHARACTERS = 300;
const MAX_PROBLEM_CHARACTERS = 1000;

/** One server's compiled schemas. Each is compiled on first use, and collected with its tool's definition. */
export class Validators {
  readonly #checks = new WeakMap<Tool, ToolChecks | Promise<ToolChecks>>();

  constructor(private readonly logger: Pick<Logger, 'warn'>) {}

  /** A promise only the first time, so that later calls need not wait a turn. */
  for(tool: Tool): ToolChecks | Promise<ToolChecks> {
    const known = this.#checks.get(tool);
    if (known) return known;
    const compiling = this.#compileTool(tool);
    this.#checks.set(tool, compiling);
    return compiling;
  }

  async #compileTool(tool: Tool): Promise<ToolChecks> {
    const checks = {
      input: await this.#compile(tool.name, 'input', tool.inputSchema),
      output: tool.outputSchema && (await this.#compile(tool.name, 'output', tool.outputSchema)),
    };
    this.#checks.set(tool, checks);
    return checks;
  }

  async #compile(toolName: string, role: SchemaRole, schema: Schema): Promise<Check> {
    let hasWarned = false;
    const warnOnce = (error: unknown): void => {
      const subject = `The ${role}Schema of ${quoted(toolName)}`;
      if (!hasWarned)
        this.logger.warn(`${subject} has a part that cannot be checked, and is skipped: ${reasonOf(error)}`);
      hasWarned = true;
    };
    const { compileSchema } = await import('./compile.js');
    const validate = await compileSchema(schema, role, warnOnce);
    // A large value gets more time, but only in a thread, since a hostile server can pad any value.
    const retryInThread = async (value: unknown, error: unknown): Promise<string | undefined> => {
      const extraMs = error instanceof TimeLimitError ? extraTimeFor(value) : 0;
      if (extraMs < MIN_EXTRA_MS) throw error;
      const { checkInThread } = await import('./check-thread.js');
      return checkInThread(value, { schema, role, extraMs });
    };
    const check: Check = (value) => {
      // A server whose schema is partly unusable is not required to return structured content.
      if (value === undefined) return hasWarned ? undefined : 'it is missing';
      try {
        const errors = validate(value);
        if (!(errors instanceof Promise)) return describe(errors);
        return errors.then(describe, (error: unknown) => retryInThread(value, error)).catch(unfinished);
      } catch (error) {
        return unfinished(error);
      }
    };
    // A bare string of digits has no parent to record whether it arrived as an integer, so both readings are tried.
    const checkDigits = async (digits: string): Promise<string | undefined> =>
      (await check(digits)) && check(BigInt(digits));
    return (value) => (isIntegerDigits(value) ? checkDigits(value) : check(value));
  }
}

const reasonOf = (error: unknown): string => truncate(messageOf(error), MAX_DETAIL_CHARACTERS);

function unfinished(error: unknown): string {
  const reason = error instanceof RangeError ? 'the value or the schema is nested too deeply' : reasonOf(error);
  return `the check could not finish, since ${reason}`;
}

export function describe(errors: ValidationErrors): string | undefined {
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
