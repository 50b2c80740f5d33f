import { isIntegerDigits, withBigInts } from '../../support/json/exact-json.js';
import { isRecord } from '../../support/json/json.js';
import { mapLeaves } from '../../support/json/map-leaves.js';
import type { Pattern } from '../patterns/pattern.js';
import { CHILD_APPLICATORS, IN_PLACE_APPLICATORS, type Schema, subschemasAt } from '../reading.js';
import type { RefResolver } from '../references.js';

/** The work that a check may do with no time limit. A step takes a few nanoseconds, and some tens at worst. */
const MAX_UNTIMED_STEPS = 1_000_000;
/** The fixed size of any value. Each character of a string adds 1. */
const VALUE_SIZE = 64;
const MAX_DEPTH = 16;
const UNIQUE_ITEMS_WEIGHT = 10;
/** A step of a regular expression is this much cheaper than one of a schema. */
const PATTERN_STEPS_PER_WEIGHT = 4;

/** Several times the cost of checking each primitive and each character of a value against an ordinary schema. */
const MS_PER_LEAF = 0.005;
const MS_PER_CHARACTER = 0.0002;
const MAX_EXTRA_MS = 5000;

/** At most one subschema under these keywords applies to any one property or item. */
const ONE_PER_MEMBER = ['properties', 'additionalProperties', 'prefixItems', 'additionalItems'];
const ANY_MEMBER = CHILD_APPLICATORS.filter((keyword) => !ONE_PER_MEMBER.includes(keyword));
/** A check loops over the entries of these keywords for each value. */
const LISTS = [...IN_PLACE_APPLICATORS, 'properties', 'patternProperties', 'prefixItems', 'items', 'required'];
/** A check may read these keywords' values to any depth. */
const LITERALS = ['enum', 'const', 'dependentRequired', 'dependencies'];
/** A pointer with nothing to decode or normalise. */
const PLAIN_POINTER = /^#(\/[^%#]*)?$/;

/**
 * Decides whether a check is sure to be quick, or needs a time limit.
 *
 * A check takes at most the size of the value times the weight of the schema, which is the most work for any one part
 * of the value, with references followed. A recursive schema weighs more on a deeper value, so each depth has a weight.
 */
export class CostModel {
  readonly #resolver: RefResolver;
  readonly #patterns: ReadonlyMap<string, Pattern>;
  /** An `$id` inside a schema changes what the pointers below it mean. */
  readonly #hasInnerIds: boolean;
  /** The schema's weight for each depth of value. */
  readonly #weights: number[];
  /** What `stepsFor` has seen of its value so far. */
  #size = 0;
  #deepest = 0;
  #hasDigits = false;

  constructor(root: Schema, resolver: RefResolver, patterns: ReadonlyMap<string, Pattern>, idKeyword: string) {
    this.#resolver = resolver;
    this.#patterns = patterns;
    this.#hasInnerIds = JSON.stringify({ ...root, [idKeyword]: undefined }).includes(`"${idKeyword}":"`);
    const known = Array.from({ length: MAX_DEPTH + 1 }, () => new Map<Schema, number>());
    this.#weights = known.map((_, depth) => this.#weigh(root, depth, known));
  }

  /**
   * The most steps that a check takes, or `Infinity` if it needs a time limit. So does a value that holds a large
   * integer in either form, since that has to be converted first.
   */
  stepsFor(value: unknown): number {
    this.#size = this.#deepest = 0;
    this.#hasDigits = false;
    const isQuick = this.#fits(value, 0, 0) && (!this.#hasDigits || withBigInts(value) === value);
    return isQuick ? this.#size * this.#weights[this.#deepest]! : Infinity;
  }

  /** The path counts towards the size, because each error spells it out. */
  #fits(part: unknown, depth: number, pathLength: number): boolean {
    this.#size += VALUE_SIZE + pathLength + (typeof part === 'string' ? part.length : 0);
    if (depth > this.#deepest) this.#deepest = depth;
    if (this.#size * (this.#weights[this.#deepest] ?? Infinity) > MAX_UNTIMED_STEPS) return false;
    if (typeof part !== 'object' || part === null) {
      this.#hasDigits ||= isIntegerDigits(part);
      return typeof part !== 'bigint';
    }
    if (Array.isArray(part)) {
      for (const item of part) if (!this.#fits(item, depth + 1, pathLength)) return false;
    } else {
      for (const key in part) if (!this.#fits((part as Schema)[key], depth + 1, pathLength + key.length)) return false;
    }
    return true;
  }

  #weigh(schema: Schema, depth: number, known: readonly Map<Schema, number>[]): number {
    const weights = known[depth];
    if (!weights) return 0;
    const weight = weights.get(schema);
    if (weight !== undefined) return weight;
    // Meeting the schema again on the same value is a cycle that never ends.
    weights.set(schema, Infinity);

    if (this.#hasUncertainReference(schema)) return Infinity;
    const weigh = (parts: Schema[], at: number): number[] => parts.map((part) => this.#weigh(part, at, known));
    const total =
      this.#ownWeight(schema) +
      sum(weigh(this.#resolver.childrenOf(schema, IN_PLACE_APPLICATORS), depth)) +
      sum(weigh(subschemasAt(schema, ANY_MEMBER), depth - 1)) +
      weigh(subschemasAt(schema, ONE_PER_MEMBER), depth - 1).reduce((max, one) => Math.max(max, one), 0);
    weights.set(schema, total);
    return total;
  }

  /**
   * Ajv follows references with its own URI library. A hostile schema must not escape the time limit through a reference
   * that the two read differently, so only plain pointers are weighed.
   */
  #hasUncertainReference(schema: Schema): boolean {
    const { $ref, $dynamicRef, $recursiveRef } = schema;
    if ($dynamicRef !== undefined || $recursiveRef !== undefined) return true;
    if (typeof $ref !== 'string') return false;
    return this.#hasInnerIds || !PLAIN_POINTER.test($ref) || !isRecord(this.#resolver.targetOf(schema));
  }

  #ownWeight(schema: Schema): number {
    const sources = Object.keys(schema.patternProperties ?? {});
    if (typeof schema.pattern === 'string') sources.push(schema.pattern);
    // Ajv does not compile a pattern that can have no effect, so it may be missing here.
    const patternSteps = sum(sources.map((source) => this.#patterns.get(source)?.stepsPerCharacter ?? 0));
    return (
      1 +
      patternSteps / PATTERN_STEPS_PER_WEIGHT +
      (schema.uniqueItems === true ? UNIQUE_ITEMS_WEIGHT : 0) +
      sum(LISTS.map((keyword) => Object.keys(schema[keyword] ?? {}).length)) +
      sum(LITERALS.map((keyword) => (JSON.stringify(schema[keyword]) ?? '').length)) / 4
    );
  }
}

/** Extra time in proportion to a value's size, so that a large value is not mistaken for a slow schema. */
export function extraTimeFor(value: unknown): number {
  let extraMs = 0;
  mapLeaves(value, (leaf) => {
    extraMs += MS_PER_LEAF + (typeof leaf === 'string' ? leaf.length * MS_PER_CHARACTER : 0);
    return leaf;
  });
  return Math.min(extraMs, MAX_EXTRA_MS);
}

const sum = (numbers: readonly number[]): number => numbers.reduce((total, number) => total + number, 0);
