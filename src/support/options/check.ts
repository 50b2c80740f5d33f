import { type ErrorCode, PatchbayError } from '../../contracts/errors.js';
import { DEFAULT_LIMITS } from '../../contracts/limits.js';
import { isRecord, isString } from '../json/json.js';
import { suggestionFor } from '../text/suggest.js';
import { quoted } from '../text/text.js';

/** The values that one option accepts. */
export interface Rule {
  /** Completes "needs … to be" in an error. */
  readonly expected: string;
  readonly accepts: (value: unknown) => boolean;
  readonly isRequired?: boolean;
  /** The rules for its members, where the value is an options object itself. */
  readonly members?: RuleTable;
}

export type RuleTable = Readonly<Record<string, Rule>>;

/** One rule for each option. A table of this type does not compile when an option has none. */
export type Rules<Options> = { readonly [Name in keyof Options]-?: Rule };

const custom = (expected: string, accepts: (value: unknown) => boolean): Rule => ({ expected, accepts });
const isPositive = (value: unknown): boolean => typeof value === 'number' && value > 0;
const nested = (members: RuleTable): Rule => ({ ...custom('an object', isRecord), members });

function withMethods(expected: string, ...methods: readonly string[]): Rule {
  return custom(expected, (value) =>
    methods.every((method) => typeof (value as Record<string, unknown> | null)?.[method] === 'function'),
  );
}

/** The rules for `checkOptions`. An option may be left out unless its rule is `required`. */
export const rules = {
  any: custom('any value', () => true),
  text: custom('text', isString),
  boolean: custom('true or false', (value) => typeof value === 'boolean'),
  function: custom('a function', (value) => typeof value === 'function'),
  object: custom('an object', isRecord),
  textList: custom('a list of strings', (value) => Array.isArray(value) && value.every(isString)),
  textMap: custom(
    'a map of strings',
    (value) => isRecord(value) && Object.values(value).every((entry) => entry === undefined || isString(entry)),
  ),
  /** Milliseconds, above 0. */
  duration: custom('a positive number of milliseconds', isPositive),
  /** Milliseconds, 0 or more. */
  wait: custom('a number of milliseconds, 0 or more', (value) => value === 0 || isPositive(value)),
  /** A whole number above 0, or `Infinity`. */
  count: custom(
    'a whole number above 0',
    (value) => value === Infinity || (Number.isInteger(value) && isPositive(value)),
  ),
  signal: withMethods('an AbortSignal', 'addEventListener'),
  logger: withMethods('a winston logger', 'warn'),
  store: withMethods('a store plugin', 'get', 'set'),
  limits: nested(
    Object.fromEntries(Object.keys(DEFAULT_LIMITS).map((name) => [name, custom('a positive number', isPositive)])),
  ),
  /** `expected` completes "needs … to be" in the error. */
  custom,
  /** An object with options of its own. */
  nested,
  withMethods,
  required: (rule: Rule): Rule => ({ ...rule, isRequired: true }),
  oneOf(choices: readonly string[]): Rule {
    const listed = choices.map(quoted).join(', ');
    return custom(listed.replace(/, (?=[^,]*$)/, ' or '), (value) => choices.includes(value as string));
  },
  either: (first: Rule, second: Rule): Rule => ({
    expected: `${first.expected}, or ${second.expected}`,
    accepts: (value) => first.accepts(value) || second.accepts(value),
    members: first.members ?? second.members,
  }),
  oneOrMany: (each: Rule): Rule =>
    custom(`${each.expected}, or a list of these`, (value) => [value].flat().every(each.accepts)),
} as const;

/** An option that has no rule, or whose value breaks its rule. */
export interface OptionProblem {
  readonly isUnknown: boolean;
  /** The error's text without its subject, as in `has no option "x"`. It quotes no value, which may be a secret. */
  readonly text: string;
}

/** The first problem. An unknown name comes first, since it is often why a required option is missing. */
export function findProblem(options: object, table: RuleTable, path = ''): OptionProblem | undefined {
  const given = options as Record<string, unknown>;
  for (const name in given) {
    if (Object.hasOwn(table, name) || given[name] === undefined) continue;
    const names = Object.keys(table);
    const hint = suggestionFor(name, names) || ` The options are ${names.join(', ')}`;
    return { isUnknown: true, text: `has no option ${quoted(path + name)}.${hint}` };
  }
  return findWrongValue(options, table, path);
}

/** Like `findProblem`, but it allows members that have no rule. */
export function findWrongValue(options: object, table: RuleTable, path = ''): OptionProblem | undefined {
  const given = options as Record<string, unknown>;
  for (const name in table) {
    const [value, expectation] = [given[name], table[name] as Rule];
    if (value === undefined && !expectation.isRequired) continue;
    if (!expectation.accepts(value)) {
      return { isUnknown: false, text: `needs "${path}${name}" to be ${expectation.expected}` };
    }
    const problem =
      expectation.members && isRecord(value) && findProblem(value, expectation.members, `${path}${name}.`);
    if (problem) return problem;
  }
  return undefined;
}

/** Joins a subject and a problem's text, and adds a full stop if the text has no ending. */
export function sentence(subject: string, text: string): string {
  return `${subject} ${text}${/[.?]$/.test(text) ? '' : '.'}`;
}

/**
 * Throws if an options object has an unknown name or a wrong value, so that a misspelling cannot silently switch a
 * protection off. An option that is `undefined` counts as left out. `subject` begins the error's message. An unknown
 * name is always `INVALID_CONFIG`, and a wrong value is `wrongValueCode`.
 */
export function checkOptions(
  subject: string,
  options: unknown,
  table: RuleTable,
  wrongValueCode: ErrorCode = 'INVALID_CONFIG',
): void {
  const given = options ?? {};
  if (!isRecord(given)) throw new PatchbayError(wrongValueCode, `${subject} takes its options as an object.`);
  const problem = findProblem(given, table);
  if (problem)
    throw new PatchbayError(problem.isUnknown ? 'INVALID_CONFIG' : wrongValueCode, sentence(subject, problem.text));
}
