import type { ErrorObject, Options, ValidateFunction } from 'ajv';
import { isRecord } from '../support/json.js';
import { roundBigIntegers } from './big-integers.js';
import { CostModel } from './cost.js';
import { Defaults, type Omissions } from './defaults.js';
import { type Dialect, dialectsFor } from './dialects.js';
import { EXCLUSIVE_BOUNDS, UNIQUE_ITEMS } from './keywords.js';
import { Pattern } from './patterns/pattern.js';
import type { Schema } from './subschemas.js';
import { TimeLimitError, withinTimeLimit, withRetries } from './time-limit.js';

export type Errors = readonly ErrorObject[];
/** It fails if it cannot finish, as at the time limit. */
export type Validate = (value: unknown) => Errors | Promise<Errors>;
export type Direction = 'input' | 'output';

/** The patterns that are left after this long stay under the time limit. */
const MOST_ENGINE_CHOICE_MS = 5000;
const NO_ERRORS: Errors = [];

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
};

interface Compiled {
  readonly schema: Schema;
  readonly dialect: Dialect;
  readonly validate: ValidateFunction;
  readonly patterns: ReadonlyMap<string, Pattern>;
  readonly defaults: Defaults | undefined;
}

/** Compiles a server's schema. Neither this nor the function that it gives holds the event loop for long. */
export async function compileSchema(definition: Schema, direction: Direction): Promise<Validate> {
  const { schema, dialect, validate, patterns, defaults } = await compileInAnyDialect(definition, direction);
  const deadline = performance.now() + MOST_ENGINE_CHOICE_MS;
  for (const pattern of patterns.values()) {
    if (performance.now() < deadline) await pattern.chooseEngine(deadline);
  }
  const cost = await withRetries(() => new CostModel(schema, patterns, dialect.idKeyword));

  const errorsOf = (value: unknown, allowed?: Omissions): Errors => {
    defaults?.allow(allowed);
    if (validate(value)) return NO_ERRORS;
    const errors = validate.errors ?? NO_ERRORS;
    // Errors can refer to the value, which must not outlive its call.
    validate.errors = null;
    return errors;
  };
  const errorsDespiteDefaults = (value: unknown, errors = errorsOf(value)): Errors => {
    const allowed = defaults?.omissionsWithDefault(errors);
    return allowed ? errorsOf(value, allowed) : errors;
  };

  return (value) => {
    if (!cost.isQuick(value)) return withinTimeLimit(() => errorsDespiteDefaults(roundBigIntegers(value)));
    const errors = errorsOf(value);
    return defaults && errors.length > 0 ? withinTimeLimit(() => errorsDespiteDefaults(value, errors)) : errors;
  };
}

async function compileInAnyDialect(definition: Schema, direction: Direction): Promise<Compiled> {
  // `$async` is Ajv's own keyword, and would make every check a promise.
  const { $schema, $async: _async, ...rest } = definition;
  const json = JSON.stringify(roundBigIntegers(rest));
  let firstError: unknown;
  for (const dialect of dialectsFor($schema)) {
    const Ajv = await dialect.load();
    try {
      return await withRetries(() => {
        const schema = JSON.parse(json, dialect.ignoresSiblingsOfRef ? withoutSiblingsOfRef : undefined) as Schema;
        const defaults = direction === 'input' && json.includes('"default":') ? new Defaults(schema) : undefined;
        const patterns = new Map<string, Pattern>();
        // Each schema gets an Ajv of its own: a shared one keeps all that it has compiled, and lets `$id`s collide.
        const ajv = new Ajv(optionsFor(dialect, patterns));
        // Ajv defines `id` only to refuse it.
        for (const keyword of ['id', ...dialect.foreignKeywords]) ajv.removeKeyword(keyword);
        for (const replacement of [UNIQUE_ITEMS, ...EXCLUSIVE_BOUNDS, ...(defaults ? [defaults.keyword] : [])]) {
          ajv.removeKeyword(replacement.keyword).addKeyword(replacement);
        }
        return { schema, dialect, validate: ajv.compile(schema), patterns, defaults };
      });
    } catch (error) {
      if (error instanceof TimeLimitError) throw error;
      firstError ??= error;
    }
  }
  throw firstError;
}

/** Ajv adds each pattern that it meets to `patterns`. */
function optionsFor({ idKeyword, ignoresSiblingsOfRef }: Dialect, patterns: Map<string, Pattern>): Options {
  const regExp = (source: string): Pattern => {
    const pattern = patterns.get(source) ?? new Pattern(source);
    patterns.set(source, pattern);
    return pattern;
  };
  return {
    ...AJV_OPTIONS,
    schemaId: idKeyword,
    ignoreKeywordsWithRef: ignoresSiblingsOfRef,
    // Ajv's optimiser adds half to the time of compiling, for work that V8 does anyway.
    code: { optimize: false, regExp: Object.assign(regExp, { code: 'Pattern' }) },
  };
}

/** Removes the siblings that Ajv heeds despite `ignoreKeywordsWithRef`. The others stay, since pointers may lead into them. */
function withoutSiblingsOfRef(key: string, value: unknown): unknown {
  if (!isRecord(value) || typeof value.$ref !== 'string') return value;
  const { type: _, nullable: __, $id, id, ...rest } = value;
  return key === '' ? { ...rest, $id, id } : rest;
}
