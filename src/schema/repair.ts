import type { ToolArguments } from '../contracts/calls.js';
import { PatchbayError } from '../contracts/errors.js';
import { isIntegerDigits, parseExactly } from '../support/json/exact-json.js';
import { isRecord } from '../support/json/json.js';
import { mayHaveLeaf } from '../support/json/map-leaves.js';
import { quoted } from '../support/text/text.js';
import { allows, allowsText, type Alternatives, SchemaAlternatives } from './alternatives.js';
import { choicesOf, requiredOf } from './reading.js';
import type { Schema } from './subschemas.js';

/** From here on, JavaScript and most models write a number with an exponent. */
const MIN_SCIENTIFIC = 1e21;
/** A number with no more digits than a physical constant has was written that way, not rounded to it. */
const SCIENTIFIC_DIGITS = 12;
/** Digits that lie deeper stay a string, so that a recursive schema cannot exhaust the stack here. */
const MAX_INTEGER_DEPTH = 256;

/**
 * A model's arguments without the slips that the schema makes unambiguous: `null` for an optional parameter that
 * allows none, and JSON text where no text is allowed. Any other fault is left for validation to report.
 */
export function repairArguments(args: ToolArguments, schema: Schema): ToolArguments {
  const reader = new SchemaAlternatives(schema);
  const repair = (given: unknown, alternatives: Alternatives): unknown => {
    const value = typeof given === 'string' && !allowsText(alternatives, given) ? fromText(given, alternatives) : given;
    if (Array.isArray(value)) return value.map((item, index) => repair(item, reader.ofItem(alternatives, index)));
    if (!isRecord(value)) return value;
    const likely = likelyAlternatives(value, alternatives, reader);
    const entries = Object.entries(value).flatMap(([name, part]) => {
      const ofPart = reader.ofProperty(likely, name);
      const isLeftOut = part === null && !allows(ofPart, 'null') && isOptional(name, likely);
      return isLeftOut ? [] : [[name, repair(part, ofPart)] as const];
    });
    return Object.fromEntries(entries);
  };
  return repair(args, reader.root) as ToolArguments;
}

/**
 * A result gives a large integer as a string of its digits, and a caller sends it back as it came. This makes it an
 * integer again, wherever the schema takes one and does not take that string.
 */
export function withIntegers<T>(given: T, schema: Schema): T {
  if (!mayHaveLeaf(given, isIntegerDigits)) return given;
  const reader = new SchemaAlternatives(schema);
  const restore = (value: unknown, alternatives: Alternatives, depth: number): unknown => {
    if (isIntegerDigits(value))
      return allows(alternatives, 'integer') && !allowsText(alternatives, value) ? BigInt(value) : value;
    const isUnconstrained = alternatives.every((alternative) => alternative.length === 0);
    if (isUnconstrained || depth === MAX_INTEGER_DEPTH || !mayHaveLeaf(value, isIntegerDigits)) return value;
    if (Array.isArray(value))
      return value.map((item, index) => restore(item, reader.ofItem(alternatives, index), depth + 1));
    const members = value as Record<string, unknown>;
    const likely = likelyAlternatives(members, alternatives, reader);
    return Object.fromEntries(
      Object.entries(members).map(([name, part]) => [name, restore(part, reader.ofProperty(likely, name), depth + 1)]),
    );
  };
  return restore(given, reader.root, 0) as T;
}

/** For arguments that someone else has parsed: past 2^53, `JSON.parse` gives a neighbour of the integer that was written. */
export function assertNotRounded(args: ToolArguments, schema: Schema): void {
  const reader = new SchemaAlternatives(schema);
  const check = (value: unknown, path: string, alternativesOf: () => Alternatives): void => {
    if (Array.isArray(value)) {
      value.forEach((item, index) => check(item, `${path}/${index}`, () => reader.ofItem(alternativesOf(), index)));
    } else if (isRecord(value)) {
      for (const [name, part] of Object.entries(value)) {
        check(part, `${path}/${name}`, () => reader.ofProperty(alternativesOf(), name));
      }
    } else if (isUnsafeInteger(value) && !(isScientific(value) && allows(alternativesOf(), 'number'))) {
      throw new PatchbayError(
        'INVALID_ARGUMENTS',
        `The number at ${quoted(path)} is too large to have arrived exactly, so the tool was not called. ` +
          'Call again with its digits in a string: they are sent as a number where the tool takes one.',
      );
    }
  };
  check(args, '', () => reader.root);
}

const isUnsafeInteger = (value: unknown): value is number => Number.isInteger(value) && !Number.isSafeInteger(value);

const isScientific = (value: number): boolean =>
  Math.abs(value) >= MIN_SCIENTIFIC && Number(value.toPrecision(SCIENTIFIC_DIGITS)) === value;

/** The value that a text spells, if the schema allows its type. */
function fromText(text: string, alternatives: Alternatives): unknown {
  let value: unknown;
  try {
    value = parseExactly(/^(true|false)$/i.test(text) ? text.toLowerCase() : text);
  } catch {
    return text;
  }
  if (typeof value === 'number' && (!Number.isFinite(value) || (isUnsafeInteger(value) && !isScientific(value)))) {
    return text;
  }
  return allows(alternatives, value === null ? 'null' : typeOf(value)) ? value : text;
}

function typeOf(value: unknown): string {
  if (typeof value === 'bigint' || Number.isSafeInteger(value)) return 'integer';
  return Array.isArray(value) ? 'array' : typeof value;
}

/** Of a union's branches, those that the object's tags and required properties point to, if any do. */
function likelyAlternatives(
  value: Record<string, unknown>,
  alternatives: Alternatives,
  reader: SchemaAlternatives,
): Alternatives {
  const objects = alternatives.filter((alternative) => allows([alternative], 'object'));
  if (objects.length < 2) return objects;
  const texts = Object.entries(value).filter(([, part]) => typeof part === 'string');
  const isOtherTag = (schema: Schema, text: unknown): boolean =>
    choicesOf(schema)?.every((tag) => typeof tag === 'string' && tag !== text) ?? false;
  const tagged = objects.filter((alternative) =>
    texts.every(([name, text]) => {
      const choices = reader.ofProperty([alternative], name);
      return choices.some((choice) => !choice.some((schema) => isOtherTag(schema, text)));
    }),
  );
  const isGiven = (name: string, alternative: Alternatives[number]): boolean =>
    Object.hasOwn(value, name) && (value[name] !== null || allows(reader.ofProperty([alternative], name), 'null'));
  const complete = tagged.filter((alternative) =>
    alternative.flatMap(requiredOf).every((name) => isGiven(name, alternative)),
  );
  return [complete, tagged].find(({ length }) => length > 0) ?? objects;
}

/** An entry of a map is no parameter: a `null` there may be meant to delete something. */
function isOptional(name: string, alternatives: Alternatives): boolean {
  const schemas = alternatives.flat();
  return (
    schemas.some(({ properties }) => isRecord(properties) && Object.hasOwn(properties, name)) &&
    !schemas.some((schema) => requiredOf(schema).includes(name))
  );
}
