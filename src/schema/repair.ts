import type { ToolArguments } from '../contracts/calls.js';
import { PatchbayError } from '../contracts/errors.js';
import { StepLimit, spend } from '../support/async/step-limit.js';
import { inTurn, type WorkOwner } from '../support/async/turns.js';
import { countValues } from '../support/json/count-values.js';
import { isIntegerDigits, parsedOrText } from '../support/json/exact-json.js';
import { isRecord } from '../support/json/json.js';
import { mayHaveLeaf } from '../support/json/map-leaves.js';
import { quoted } from '../support/text/text.js';
import { type Alternatives, allows, allowsText, isOtherTag, SchemaAlternatives } from './alternatives.js';
import { jsonTypeOf, requiredOf, type Schema } from './reading.js';

/** From this size on, JavaScript and most models write a number with an exponent. */
const MIN_SCIENTIFIC = 1e21;
/** A large number with at most this many significant digits is assumed to be written that way, and not rounded. */
const SCIENTIFIC_DIGITS = 12;
/** Deeper parts are left as they are, so that a recursive schema cannot overflow the stack here. */
const MAX_DEPTH = 256;
/** Unions, long lists and JSON inside strings multiply the work. Past these steps, arguments are left as they are. */
const MAX_STEPS = 1_000_000;
/** The cost of visiting one value, and of one try at parsing a string, which may throw. */
const VALUE_STEPS = 10;
const PARSE_STEPS = 200;

/**
 * Fixes the mistakes in a model's arguments that the schema makes unambiguous: `null` for an optional parameter that is
 * not nullable, and JSON text where no string is allowed. Validation reports any other.
 */
export function repairArguments(args: ToolArguments, schema: Schema): ToolArguments {
  const reader = new SchemaAlternatives(schema);
  const repair = (given: unknown, alternatives: Alternatives, depth: number): unknown => {
    spend(VALUE_STEPS);
    if (depth === MAX_DEPTH || isUnconstrained(alternatives)) return given;
    const value = typeof given === 'string' && !allowsText(alternatives, given) ? fromText(given, alternatives) : given;
    if (Array.isArray(value))
      return value.map((item, index) => repair(item, reader.ofItem(alternatives, index), depth + 1));
    if (!isRecord(value)) return value;
    const likely = likelyAlternatives(value, alternatives, reader);
    const entries = Object.entries(value).flatMap(([name, part]) => {
      const ofPart = reader.ofProperty(likely, name);
      const isLeftOut = part === null && !allows(ofPart, 'null') && isOptional(name, likely);
      return isLeftOut ? [] : [[name, repair(part, ofPart, depth + 1)] as const];
    });
    return Object.fromEntries(entries);
  };
  return new StepLimit(MAX_STEPS).run(
    () => repair(args, reader.root, 0) as ToolArguments,
    () => args,
  );
}

/**
 * Results give a large integer as a string of digits, and callers pass it back unchanged. This converts such a string
 * to a `bigint` wherever the schema allows an integer and does not allow that string.
 */
export function withIntegers<T>(given: T, schema: Schema, owner: WorkOwner): T | Promise<T> {
  return mayHaveLeaf(given, isIntegerDigits) ? inTurn(owner, () => restoreIntegers(given, schema)) : given;
}

function restoreIntegers<T>(given: T, schema: Schema): T {
  const reader = new SchemaAlternatives(schema);
  const isDigits = (leaf: unknown): boolean => (spend(1), isIntegerDigits(leaf));
  const restore = (value: unknown, alternativesOf: () => Alternatives, depth: number): unknown => {
    if (depth === MAX_DEPTH || !mayHaveLeaf(value, isDigits)) return value;
    spend(VALUE_STEPS);
    const alternatives = alternativesOf();
    if (isUnconstrained(alternatives)) return value;
    if (typeof value === 'string') {
      if (!allows(alternatives, 'integer') || allowsText(alternatives, value)) return value;
      spend(2 * countValues(value));
      return BigInt(value);
    }
    if (Array.isArray(value))
      return value.map((item, index) => restore(item, () => reader.ofItem(alternatives, index), depth + 1));
    const members = value as Record<string, unknown>;
    const likely = likelyAlternatives(members, alternatives, reader);
    return Object.fromEntries(
      Object.entries(members).map(([name, part]) => [
        name,
        restore(part, () => reader.ofProperty(likely, name), depth + 1),
      ]),
    );
  };
  return new StepLimit(MAX_STEPS).run(
    () => restore(given, () => reader.root, 0) as T,
    () => given,
  );
}

const isUnconstrained = (alternatives: Alternatives): boolean => alternatives.every(({ length }) => length === 0);

/** Throws if an SDK's `JSON.parse` may have rounded an integer past 2^53 in the arguments. */
export function assertNotRounded(args: ToolArguments, schema: Schema): void {
  const reader = new SchemaAlternatives(schema);
  const limit = new StepLimit(MAX_STEPS);
  const allowsFractions = (alternativesOf: () => Alternatives): boolean =>
    limit.run(
      () => allows(alternativesOf(), 'number'),
      () => true,
    );
  const check = (value: unknown, path: string, alternativesOf: () => Alternatives): void => {
    if (Array.isArray(value)) {
      value.forEach((item, index) => check(item, `${path}/${index}`, () => reader.ofItem(alternativesOf(), index)));
    } else if (isRecord(value)) {
      for (const [name, part] of Object.entries(value)) {
        check(part, `${path}/${name}`, () => reader.ofProperty(alternativesOf(), name));
      }
    } else if (isUnsafeInteger(value) && !(isScientific(value) && allowsFractions(alternativesOf))) {
      throw new PatchbayError(
        'INVALID_ARGUMENTS',
        `The number at ${quoted(path)} is too large to have arrived exactly, so the tool was not called. ` +
          'Call again with its digits in a string: they are sent as a number where the tool takes one.',
      );
    }
  };
  check(args, '', () => reader.root);
}

export const isUnsafeInteger = (value: unknown): value is number =>
  Number.isInteger(value) && !Number.isSafeInteger(value);

export const isScientific = (value: number): boolean =>
  Math.abs(value) >= MIN_SCIENTIFIC && Number(value.toPrecision(SCIENTIFIC_DIGITS)) === value;

/** The text parsed as JSON, if the schema allows the type of the result. Otherwise the text itself. */
function fromText(text: string, alternatives: Alternatives): unknown {
  spend(PARSE_STEPS + 4 * VALUE_STEPS * countValues(text, MAX_STEPS));
  const value = parsedOrText(/^(true|false)$/i.test(text) ? text.toLowerCase() : text);
  if (typeof value === 'number' && (!Number.isFinite(value) || (isUnsafeInteger(value) && !isScientific(value))))
    return text;
  const isInteger = typeof value === 'bigint' || Number.isSafeInteger(value);
  return allows(alternatives, isInteger ? 'integer' : jsonTypeOf(value)) ? value : text;
}

/** The union branches that match an object's discriminators and required properties, or all if none does. */
function likelyAlternatives(
  value: ToolArguments,
  alternatives: Alternatives,
  reader: SchemaAlternatives,
): Alternatives {
  const objects = alternatives.filter((alternative) => allows([alternative], 'object'));
  if (objects.length < 2) return objects;
  const texts = Object.entries(value).filter((entry): entry is [string, string] => typeof entry[1] === 'string');
  const tagged = objects.filter((alternative) =>
    texts.every(([name, text]) => {
      const choices = reader.ofProperty([alternative], name);
      return choices.some((choice) => !choice.some((schema) => isOtherTag(schema, text)));
    }),
  );
  const isGiven = (name: string, alternative: Alternatives[number]): boolean =>
    Object.hasOwn(value, name) && (value[name] !== null || allows(reader.ofProperty([alternative], name), 'null'));
  const complete = tagged.filter((alternative) =>
    alternative.flatMap(requiredNames).every((name) => isGiven(name, alternative)),
  );
  return [complete, tagged].find(({ length }) => length > 0) ?? objects;
}

/** Only a named property can be optional. A `null` in a map's entry may be meant to delete something. */
function isOptional(name: string, alternatives: Alternatives): boolean {
  const schemas = alternatives.flat();
  spend(schemas.length);
  return (
    schemas.some(({ properties }) => isRecord(properties) && Object.hasOwn(properties, name)) &&
    !schemas.some((schema) => requiredNames(schema).includes(name))
  );
}

function requiredNames(schema: Schema): string[] {
  spend(2 + (Array.isArray(schema.required) ? 2 * schema.required.length : 0));
  return requiredOf(schema);
}
