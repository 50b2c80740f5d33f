import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import type { Logger } from 'winston';
import { messageOf } from '../contracts/errors.js';
import { quoted, truncate } from '../support/text.js';
import type { Direction, Errors } from './compile.js';
import type { Schema } from './subschemas.js';

/** Says what is wrong with a value, if anything. A promise only when a slow check must wait its turn; it never rejects. */
export type Check = (value: unknown) => string | undefined | Promise<string | undefined>;

export interface ToolChecks {
  readonly input: Check;
  readonly output: Check | undefined;
}

const MOST_PROBLEMS = 5;
const MOST_DETAIL_CHARACTERS = 300;
const MOST_PROBLEM_CHARACTERS = 1000;
const PASS: Check = () => undefined;

/** One server's compiled schemas: made on first use, and dropped with the tool's definition. */
export class Validators {
  readonly #logger: Pick<Logger, 'warn' | 'debug'>;
  readonly #checks = new WeakMap<Tool, ToolChecks | Promise<ToolChecks>>();

  constructor(logger: Pick<Logger, 'warn' | 'debug'>) {
    this.#logger = logger;
  }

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

  async #compile(toolName: string, direction: Direction, schema: Schema): Promise<Check> {
    let level: 'warn' | 'debug' = 'warn';
    const reportSkip = (scope: string, error: unknown): undefined => {
      const reason = truncate(messageOf(error), MOST_DETAIL_CHARACTERS);
      const subject = `The ${direction}Schema of ${quoted(toolName)}`;
      this.#logger[level](`${subject} cannot be checked, and is skipped ${scope}: ${reason}`);
      level = 'debug';
    };
    try {
      const { compileSchema } = await import('./compile.js');
      const validate = await compileSchema(schema, direction);
      const skipOnce = (error: unknown): undefined => reportSkip('for this call', error);
      return (value) => {
        if (value === undefined) return 'it is missing';
        try {
          const errors = validate(value);
          return errors instanceof Promise ? errors.then(describe, skipOnce) : describe(errors);
        } catch (error) {
          return skipOnce(error);
        }
      };
    } catch (error) {
      reportSkip('for every call', error);
      return PASS;
    }
  }
}

function describe(errors: Errors): string | undefined {
  if (errors.length === 0) return undefined;
  const problems = errors.slice(0, MOST_PROBLEMS).map(({ instancePath, message, params }) => {
    const where = instancePath === '' ? '' : `"${instancePath.slice(1).replaceAll('/', '.')}" `;
    const detail: unknown =
      params.allowedValues ?? params.allowedValue ?? params.additionalProperty ?? params.unevaluatedProperty;
    const shown = detail === undefined ? '' : ` (${truncate(JSON.stringify(detail), MOST_DETAIL_CHARACTERS)})`;
    return truncate(`${where}${message}${shown}`, MOST_PROBLEM_CHARACTERS);
  });
  const more = errors.length - problems.length;
  return problems.join('; ') + (more > 0 ? `; and ${more} more` : '');
}
