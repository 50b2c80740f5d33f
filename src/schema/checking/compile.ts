import type { Options } from 'ajv';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { isRecord } from '../../support/json/json.js';
import { dialectsFor } from '../dialects.js';
import type { Pattern } from '../patterns/pattern.js';
import type { Schema } from '../reading.js';
import { RefResolver } from '../references.js';
import { type TimeLimit, TimeLimitError, withRetries } from '../time-limit.js';
import { Defaults } from './defaults.js';
import { EXACT_KEYWORDS, KEYWORDS, type Keyword, roundBigIntegers } from './keywords.js';
import { dropSiblingsOfRefs, dropUnusableParts, narrowTo } from './pruning.js';
import { type CompiledSchema, NO_ERRORS, type Validate, validatorOf } from './validate.js';

export type SchemaRole = 'input' | 'output';

const AJV_OPTIONS: Options = {
  strict: false,
  meta: false,
  validateSchema: false,
  // `format` is an annotation, and servers disagree on what each one allows.
  validateFormats: false,
  ownProperties: true,
  allErrors: true,
  inlineRefs: false,
  logger: false,
};

/**
 * Compiles a server's schema in steps, each within `limit`. `onSkip` is called with the reason if part or all of the
 * schema cannot be checked. With a `sample`, only the properties that its value has are compiled.
 */
export async function compileSchema(
  definition: Schema,
  role: SchemaRole,
  onSkip: (error: unknown) => void,
  limit: TimeLimit,
  sample?: { value: unknown },
): Promise<Validate> {
  const compiled = await compileByAnyPlan(definition, role, onSkip, limit, sample);
  return compiled ? validatorOf(compiled, limit) : () => NO_ERRORS;
}

/** Gives `undefined` if no plan compiles. It rejects on a timeout or a stack overflow, as the schema may be valid. */
async function compileByAnyPlan(
  definition: Schema,
  role: SchemaRole,
  onSkip: (error: unknown) => void,
  limit: TimeLimit,
  sample: { value: unknown } | undefined,
): Promise<CompiledSchema | undefined> {
  // `$async` is Ajv's own keyword, and would make every check a promise.
  const { $schema, $async: _async, ...rest } = definition;
  const dialects = dialectsFor($schema);
  // Try each dialect on the whole schema. Then use the first dialect, and drop more and more of the schema.
  const plans = [
    ...dialects.map((dialect) => [dialect, undefined] as const),
    ...(['unusable parts', 'references too'] as const).map((drops) => [dialects[0], drops] as const),
  ];
  const json = await withRetries(() => stringifyExactly(rest), limit);
  // Most schemas have no `pattern` or `patternProperties`, and need not load the parser of regular expressions.
  const PatternClass = json.includes('"pattern') ? (await import('../patterns/pattern.js')).Pattern : undefined;
  const errors: unknown[] = [];
  for (const [dialect, drops] of plans) {
    const Ajv = await dialect.load();
    const compile = (): CompiledSchema => {
      const patterns = new Map<string, Pattern>();
      const regExp = (source: string): Pattern =>
        patterns.get(source) ?? patterns.set(source, new PatternClass!(source)).get(source)!;
      // Each schema gets its own Ajv: a shared one retains everything that it has compiled, and lets `$id`s collide.
      const ajv = new Ajv({
        ...AJV_OPTIONS,
        schemaId: dialect.idKeyword,
        ignoreKeywordsWithRef: dialect.ignoresSiblingsOfRef,
        // Ajv's optimiser adds half to the time of compiling, for work that V8 does anyway.
        code: { optimize: false, regExp: Object.assign(regExp, { code: 'Pattern' }) },
      });
      const exact = copyOf(rest) as Schema;
      if (dialect.ignoresSiblingsOfRef) dropSiblingsOfRefs(exact, dialect);
      if (sample) narrowTo(exact, dialect, sample.value);
      // Ajv defines `id` only to refuse it.
      const foreign = ['id', ...dialect.foreignKeywords];
      const replace = (keywords: readonly Keyword[]): void => {
        for (const replacement of keywords) ajv.removeKeyword(replacement.keyword).addKeyword(replacement);
        for (const keyword of foreign) ajv.removeKeyword(keyword);
      };
      replace(KEYWORDS);
      if (drops) dropUnusableParts(exact, dialect, ajv, drops === 'references too');
      const schema = roundBigIntegers(exact);
      const resolver = new RefResolver(schema, dialect);
      const defaults = role === 'input' && json.includes('"default":') ? new Defaults(schema, resolver) : undefined;
      replace([...(schema === exact ? [] : EXACT_KEYWORDS), ...(defaults ? [defaults.keyword] : [])]);
      return { schema, dialect, resolver, validate: ajv.compile(schema), patterns, defaults };
    };
    try {
      const compiled = await withRetries(compile, limit);
      if (drops) onSkip(errors[0]);
      return compiled;
    } catch (error) {
      limit.owner.signal.throwIfAborted();
      // A cycle of references also overflows the stack, but a plan that drops parts has removed any such cycle.
      if (error instanceof TimeLimitError || (drops && error instanceof RangeError)) throw error;
      errors.push(error);
    }
  }
  onSkip(errors[0]);
  return undefined;
}

function copyOf(value: unknown): unknown {
  if (!isRecord(value)) return Array.isArray(value) ? value.map(copyOf) : value;
  const members = Object.entries(value).filter(([, part]) => part !== undefined);
  return Object.fromEntries(members.map(([key, part]) => [key, copyOf(part)]));
}
