import type { ElicitRequestFormParams, ElicitResult } from '@modelcontextprotocol/sdk/types.js';
import { RE2JS } from 're2js';
import { z } from 'zod';
import { isIntegerDigits, isRecord, PatchbayError, quoted, truncate } from '../../src/plugin/index.js';
import { tryOrNothing } from '../shared/errors.js';

/** `null` means that the user cleared the field, so its default does not apply. */
export type FormContent = Record<string, NonNullable<ElicitResult['content']>[string] | null>;
/** One field of a form. The protocol allows only flat fields, with the keywords that are checked here. */
type FormField = Record<string, unknown>;
type Matches = (text: string, pattern: string) => boolean;

/** For all the patterns of one form. Matching takes a step for each instruction and character. */
const MAX_PATTERN_STEPS = 2_000_000;
const PARSE_STEPS_PER_CHARACTER = 200;
const STEPS_PER_REPEATED_CHARACTER = 5;
const UNICODE_CLASS_STEPS = 20_000;
/** RE2 refuses repeats that multiply to more. */
const MAX_REPEATS = 1000;

const TYPES = new Map<unknown, readonly [name: string, z.ZodType]>([
  ['string', ['a string', z.string()]],
  ['number', ['a number', z.number()]],
  ['integer', ['an integer', z.int()]],
  ['boolean', ['true or false', z.boolean()]],
  ['array', ['a list of strings', z.array(z.string())]],
]);
const ANY_TYPE = [
  'a string, number, boolean or list of strings',
  z.union([...TYPES.values()].map(([, type]) => type)),
] as const;
const FORMATS = new Map<unknown, z.ZodType>([
  ['email', z.email({ pattern: z.regexes.html5Email })],
  ['uri', z.url()],
  ['date', z.iso.date()],
  ['date-time', z.iso.datetime({ offset: true })],
]);

/** The content to send for a form, with the defaults of the fields that were left out. */
export function checkedContent(given: unknown, schema: ElicitRequestFormParams['requestedSchema']): FormContent {
  if (!isRecord(given)) refuse('"content" must be an object');
  const fields = new Map<string, FormField>(Object.entries(schema.properties ?? {}));
  const values = new Map(Object.entries(given).filter(([, value]) => value !== undefined));
  const matches = patternMatcher();
  for (const [name, value] of values) {
    const field = fields.get(name) ?? refuse(`it has no field ${quoted(name)}`);
    const rule = value === null && 'default' in field ? undefined : brokenRule(value, field, matches);
    if (rule !== undefined) refuse(`${quoted(name)} must ${rule}`);
  }
  for (const [name, field] of fields) {
    if (!values.has(name) && brokenRule(field.default, field, matches) === undefined) values.set(name, field.default);
  }
  const missing = schema.required?.find((name) => fields.has(name) && (values.get(name) ?? null) === null);
  if (missing !== undefined) refuse(`${quoted(missing)} is required`);
  return Object.fromEntries(values) as FormContent;
}

/** The constraint that a value breaks, worded to follow "The field must …". */
function brokenRule(value: unknown, field: FormField, matches: Matches): string | undefined {
  const [typeName, type] = TYPES.get(field.type) ?? ANY_TYPE;
  // Pages receive and send an integer beyond 2^53 as a string of digits.
  const isLongInteger = (field.type === 'integer' || field.type === 'number') && isIntegerDigits(value);
  if (!isLongInteger && !type.safeParse(value).success) return `be ${typeName}`;
  const choices = choicesOf(isRecord(field.items) ? field.items : field);
  const allowed = choices && new Set(choices);
  if (allowed && ![value].flat().every((item) => allowed.has(item))) {
    return `be among ${truncate(JSON.stringify(choices), 300)}`;
  }
  const amount = isLongInteger || typeof value === 'number' ? numberIn(value) : undefined;
  if (amount !== undefined) return brokenBound(amount, [field.minimum, field.maximum], (bound) => `be ${bound}`);
  if (Array.isArray(value)) {
    return brokenBound(value.length, [field.minItems, field.maxItems], (bound) => `have ${bound} items`);
  }
  if (typeof value !== 'string') return undefined;
  if (FORMATS.get(field.format)?.safeParse(value).success === false) return `be a valid ${String(field.format)}`;
  if (typeof field.pattern === 'string' && !matches(value, field.pattern)) return `match ${quoted(field.pattern)}`;
  if (field.minLength === undefined && field.maxLength === undefined) return undefined;
  const length = value.replace(/[\ud800-\udbff][\udc00-\udfff]/g, '.').length;
  return brokenBound(length, [field.minLength, field.maxLength], (bound) => `have ${bound} characters`);
}

function choicesOf(field: FormField): unknown[] | undefined {
  if (Array.isArray(field.enum)) return field.enum;
  const titled = field.oneOf ?? field.anyOf;
  const isChoice = (option: unknown): option is FormField => isRecord(option) && 'const' in option;
  return Array.isArray(titled) && titled.every(isChoice) ? titled.map((option) => option.const) : undefined;
}

function numberIn(value: unknown): number | bigint | undefined {
  if (isIntegerDigits(value)) return BigInt(value);
  return typeof value === 'number' ? value : undefined;
}

function brokenBound(size: number | bigint, bounds: unknown[], phrase: (bound: string) => string): string | undefined {
  const [min, max] = bounds.map(numberIn);
  if (min !== undefined && size < min) return phrase(`at least ${min}`);
  return max !== undefined && size > max ? phrase(`at most ${max}`) : undefined;
}

/** Uses RE2, since patterns are untrusted. One that it cannot compile, or not match quickly, is left for the server to check. */
function patternMatcher(): Matches {
  let stepsLeft = MAX_PATTERN_STEPS;
  const affords = (steps: number): boolean => steps <= stepsLeft && (stepsLeft -= steps) >= 0;
  return (text, pattern) => {
    const program = affords(compileSteps(pattern)) && tryOrNothing(() => RE2JS.compile(RE2JS.translateRegExp(pattern)));
    return !program || !affords(program.programSize() * text.length) || program.matcher(text).find();
  };
}

/** An upper bound, which takes each repeat to apply to the whole pattern. */
function compileSteps(pattern: string): number {
  const counts = pattern.match(/[{,]\d+(?=,?\})/g) ?? [];
  const repeats = counts.reduce((product, count) => product * Math.max(1, Number(count.slice(1))), 1);
  const classes = pattern.split(/\\p|\(\?i/i).length - 1;
  return (
    pattern.length * (PARSE_STEPS_PER_CHARACTER + Math.min(repeats, MAX_REPEATS) * STEPS_PER_REPEATED_CHARACTER) +
    classes * UNICODE_CLASS_STEPS
  );
}

function refuse(problem: string): never {
  throw new PatchbayError('INVALID_ARGUMENTS', `The answer does not fit the form: ${problem}.`);
}
