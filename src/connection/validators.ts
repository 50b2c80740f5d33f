import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import type { Ajv, ErrorObject, Options, ValidateFunction } from 'ajv';
import type { Logger } from 'winston';
import { messageOf } from '../contracts/errors.js';
import { quoted, truncate } from '../support/text.js';
import { mayRunAway, withinTimeLimit } from './runaway.js';

/** Says what is wrong with a value, if anything. */
export type Check = (value: unknown) => string | undefined;

export interface ToolChecks {
  readonly input: Check;
  readonly output: Check | undefined;
}

const MOST_CACHED_TOOLS = 256;
const MOST_PROBLEMS = 5;
const LONGEST_CHECK_MS = 250;
/** Only a schema of more characters is timed as it compiles, so that a busy machine never costs a small one its check. */
const LARGE_SCHEMA = 50_000;
const LONGEST_COMPILE_MS = 500;
const PASS: Check = () => undefined;

/** Many servers' patterns are valid only without the `u` flag. */
const regExp = Object.assign(
  (pattern: string, flags: string): RegExp => {
    try {
      return new RegExp(pattern, flags);
    } catch {
      return new RegExp(pattern);
    }
  },
  { code: 'RegExp' },
);

const AJV_OPTIONS: Options = {
  strict: false,
  meta: false,
  validateSchema: false,
  // `format` is an annotation, and servers disagree on what each one allows.
  validateFormats: false,
  ownProperties: true,
  allErrors: true,
  inlineRefs: false,
  // 0.07 is a multiple of 0.01, whatever binary fractions say.
  multipleOfPrecision: 8,
  logger: false,
  code: { regExp },
};

/** One server's compiled schemas: made on first use, and bounded in number. */
export class Validators {
  readonly #logger: Logger;
  readonly #checks = new Map<Tool, ToolChecks | Promise<ToolChecks>>();

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  /** A promise only the first time, so that later calls need not wait a turn. */
  for(tool: Tool): ToolChecks | Promise<ToolChecks> {
    const known = this.#checks.get(tool);
    if (known) return known;
    const compiling = this.#compileTool(tool);
    this.#checks.set(tool, compiling);
    for (const oldest of this.#checks.keys()) {
      if (this.#checks.size <= MOST_CACHED_TOOLS) break;
      this.#checks.delete(oldest);
    }
    return compiling;
  }

  /** Forgets the definitions that are no longer listed. */
  retain(tools: ReadonlyMap<string, Tool>): void {
    for (const tool of this.#checks.keys()) if (tools.get(tool.name) !== tool) this.#checks.delete(tool);
  }

  async #compileTool(tool: Tool): Promise<ToolChecks> {
    const checks = {
      input: await this.#compile(tool.inputSchema, `inputSchema of ${quoted(tool.name)}`),
      output: tool.outputSchema && (await this.#compile(tool.outputSchema, `outputSchema of ${quoted(tool.name)}`)),
    };
    if (this.#checks.has(tool)) this.#checks.set(tool, checks);
    return checks;
  }

  async #compile(schema: Record<string, unknown>, label: string): Promise<Check> {
    let check = PASS;
    const skip = (error: unknown): undefined => {
      check = PASS;
      this.#logger.warn(`The ${label} cannot be checked, and is skipped: ${truncate(messageOf(error), 300)}`);
    };
    try {
      const validate = await compile(schema);
      const run = mayRunAway(schema)
        ? (value: unknown) => withinTimeLimit(() => validate(value), LONGEST_CHECK_MS)
        : validate;
      check = (value) =>
        value === undefined ? 'it is missing' : run(value) ? undefined : describe(validate.errors ?? []);
    } catch (error) {
      skip(error);
    }
    return (value) => {
      try {
        return check(value);
      } catch (error) {
        return skip(error);
      }
    };
  }
}

/** Each schema gets an Ajv of its own: a shared one keeps all that it has compiled, and lets `$id`s collide. */
async function compile({ $schema, $async: _async, ...schema }: Record<string, unknown>): Promise<ValidateFunction> {
  const isLarge = JSON.stringify(schema).length > LARGE_SCHEMA;
  const compileOn = (ajv: Pick<Ajv, 'compile'>): ValidateFunction =>
    isLarge ? withinTimeLimit(() => ajv.compile(schema), LONGEST_COMPILE_MS) : ajv.compile(schema);
  const draft07 = async (): Promise<ValidateFunction> => compileOn(new (await import('ajv')).Ajv(AJV_OPTIONS));
  if (typeof $schema === 'string' && /draft-0\d|2019-09/.test($schema)) return draft07();
  const { Ajv2020 } = await import('ajv/dist/2020.js');
  try {
    return compileOn(new Ajv2020(AJV_OPTIONS));
  } catch {
    // Older servers write draft-07, tuples included, without saying so.
    return draft07();
  }
}

function describe(errors: readonly ErrorObject[]): string {
  const problems = errors.slice(0, MOST_PROBLEMS).map(({ instancePath, message, params }) => {
    const where = instancePath === '' ? '' : `"${instancePath.slice(1).replaceAll('/', '.')}" `;
    const detail: unknown =
      params.allowedValues ?? params.allowedValue ?? params.additionalProperty ?? params.unevaluatedProperty;
    return `${where}${message}${detail === undefined ? '' : ` (${truncate(JSON.stringify(detail), 300)})`}`;
  });
  const more = errors.length - problems.length;
  return problems.join('; ') + (more > 0 ? `; and ${more} more` : '');
}
