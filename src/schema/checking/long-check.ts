import { parseExactly } from '../../support/json/exact-json.js';
import type { Schema } from '../reading.js';
import { type TimeLimit, withRetries } from '../time-limit.js';
import { compileSchema, type SchemaRole } from './compile.js';
import { extraTimeFor } from './cost.js';
import { describe, reasonOf, unfinished } from './problems.js';
import type { Validate } from './validate.js';

// The check of a value for which a short try on the event loop was not enough. Its verdict is final.

export interface CheckJob {
  /** The same for each job with this schema and role. */
  readonly id: number;
  readonly role: SchemaRole;
  /** JSON text is much faster for the main thread to send than a structured clone. */
  readonly schema: string;
  /** `undefined` only asks whether part of the schema is skipped. */
  readonly value: string | undefined;
}

export interface Verdict {
  readonly problem?: string;
  /** Why part of the schema is not checked. */
  readonly skipped?: string;
}

interface Compiled {
  /** `undefined` for a schema that is too large to compile whole. */
  readonly validate: Validate | undefined;
  readonly skipped: string | undefined;
}

const MAX_KEPT_SCHEMAS = 16;
/** In the order of their last use. */
const kept = new Map<number, Compiled>();

/** With `mayExtend`, a large value gets more time than `limit`. */
export async function runLongCheck(job: CheckJob, limit: TimeLimit, mayExtend: boolean): Promise<Verdict> {
  let skipped = kept.get(job.id)?.skipped;
  const compile = async (sample?: { value: unknown }): Promise<Validate> => {
    const schema = await withRetries(() => parseExactly(job.schema) as Schema, limit);
    return compileSchema(schema, job.role, (error) => (skipped = reasonOf(error)), limit, sample);
  };
  try {
    const compiled = kept.get(job.id) ?? { validate: await compile().catch(() => undefined), skipped };
    kept.delete(job.id);
    kept.set(job.id, compiled);
    if (kept.size > MAX_KEPT_SCHEMAS) kept.delete(kept.keys().next().value!);
    if (job.value === undefined) return { skipped };

    const value = parseExactly(job.value);
    const validate = compiled.validate ?? (await compile({ value }));
    const extraMs = mayExtend ? extraTimeFor(value) : 0;
    const errors = await validate(value, { ...limit, ms: limit.ms + extraMs, maxMs: limit.maxMs + 4 * extraMs });
    return { problem: describe(errors), skipped };
  } catch (error) {
    return { problem: unfinished(error), skipped };
  }
}
