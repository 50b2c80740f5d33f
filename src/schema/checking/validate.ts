import type { ErrorObject, ValidateFunction } from 'ajv';
import { inTurn } from '../../support/async/turns.js';
import { andThen } from '../../support/async/waiting.js';
import { withBigInts } from '../../support/json/exact-json.js';
import type { Dialect } from '../dialects.js';
import type { Pattern } from '../patterns/pattern.js';
import type { Schema } from '../reading.js';
import type { RefResolver } from '../references.js';
import { type TimeLimit, withinTimeLimit, withRetries } from '../time-limit.js';
import { CostModel } from './cost.js';
import type { Defaults, Omissions } from './defaults.js';
import { roundBigIntegers } from './keywords.js';

export type ValidationErrors = readonly ErrorObject[];
/** Throws or rejects if the check cannot finish, for example at the time limit. */
export type Validate = (value: unknown, limit: TimeLimit) => ValidationErrors | Promise<ValidationErrors>;

/** After this long, the remaining patterns get no engine analysis and always run under the time limit. */
const MAX_ENGINE_CHOICE_MS = 5000;
/** How many times one check may restart because a pattern needed the linear engine for a long text. */
const MAX_RECOVERIES = 4;
/** A check of fewer steps costs no more than the rest of its call, so it need not wait for a turn. */
const MAX_TRIVIAL_STEPS = 20_000;
export const NO_ERRORS: ValidationErrors = [];

export interface CompiledSchema {
  readonly schema: Schema;
  readonly dialect: Dialect;
  readonly resolver: RefResolver;
  readonly validate: ValidateFunction;
  readonly patterns: ReadonlyMap<string, Pattern>;
  readonly defaults: Defaults | undefined;
}

/** Runs a compiled schema: directly where that is sure to be quick, and else under the time limit. */
export async function validatorOf(compiled: CompiledSchema, compileLimit: TimeLimit): Promise<Validate> {
  const { schema, dialect, resolver, validate, patterns, defaults } = compiled;
  const deadline = performance.now() + MAX_ENGINE_CHOICE_MS;
  for (const pattern of patterns.values()) {
    if (performance.now() < deadline) await pattern.chooseEngine(deadline, compileLimit);
  }
  const cost = await withRetries(() => new CostModel(schema, resolver, patterns, dialect.idKeyword), compileLimit);

  /** The value is wrapped in a list, so that even a bare integer has a parent from which to read its exact value. */
  const errorsOf = (parentData: unknown[], allowed?: Omissions): ValidationErrors => {
    if (defaults) defaults.allowed = allowed;
    if (validate(parentData[0], { parentData, parentDataProperty: 0 } as never)) return NO_ERRORS;
    const errors = validate.errors ?? NO_ERRORS;
    // Errors can refer to the value, which would otherwise stay in memory after its call.
    validate.errors = null;
    return errors;
  };
  const errorsDespiteDefaults = (parent: unknown[], errors = errorsOf(parent)): ValidationErrors => {
    const allowed = defaults?.omissionsWithDefault(errors);
    return allowed ? errorsOf(parent, allowed) : errors;
  };

  const checkWithinLimit = async (
    value: unknown,
    limit: TimeLimit,
    recoveries = MAX_RECOVERIES,
  ): Promise<ValidationErrors> => {
    try {
      return await withinTimeLimit(() => errorsDespiteDefaults(roundBigIntegers([withBigInts(value)])), limit);
    } catch (error) {
      if (!(error instanceof RangeError) || recoveries === 0) throw error;
      const until = performance.now() + MAX_ENGINE_CHOICE_MS;
      const recovered = await Promise.all([...patterns.values()].map((pattern) => pattern.recover(until, limit)));
      if (!recovered.includes(true)) throw error;
      return checkWithinLimit(value, limit, recoveries - 1);
    }
  };

  // The search for defaults is not part of the cost model.
  const withDefaults = (value: unknown, errors: ValidationErrors, limit: TimeLimit): ReturnType<Validate> =>
    defaults && errors.length > 0 ? withinTimeLimit(() => errorsDespiteDefaults([value], errors), limit) : errors;

  return (value, limit) => {
    const steps = cost.stepsFor(value);
    if (steps <= MAX_TRIVIAL_STEPS) return withDefaults(value, errorsOf([value]), limit);
    if (steps === Infinity) return checkWithinLimit(value, limit);
    return andThen(
      inTurn(limit.owner, () => errorsOf([value])),
      (errors) => withDefaults(value, errors, limit),
    );
  };
}
