import { type ErrorCode, PatchbayError } from '../contracts/errors.js';
import { isRecord } from './json/json.js';
import { suggestionFor } from './text/suggest.js';
import { quoted } from './text/text.js';

/** What one option may hold. */
export interface Rule {
  /** Completes "must be …" in an error. */
  readonly expected: string;
  readonly accepts: (value: unknown) => boolean;
  readonly isRequired?: boolean;
  /** The rules for its members, where the value is an options object itself. */
  readonly members?: RuleTable;
}

export type RuleTable = Readonly<Record<string, Rule>>;

/** One rule for each option. A table of this type does not compile when an option has none. */
export type Rules<Options> = { readonly [Name in keyof Options]-?: Rule };

export const rule = (expected: string, accepts: (value: unknown) => boolean): Rule => ({ expected, accepts });

const isText = (value: unknown): value is string => typeof value === 'string';

export const ANY = rule('any value', () => true);
export const TEXT = rule('text', isText);
export const FLAG = rule('true or false', (value) => typeof value === 'boolean');
export const FUNCTION = rule('a function', (value) => typeof value === 'function');
export const OBJECT = rule('an object', isRecord);
export const TEXT_LIST = rule('a list of strings', (value) => Array.isArray(value) && value.every(isText));
export const TEXT_MAP = rule(
  'a map of strings',
  (value) => isRecord(value) && Object.values(value).every((entry) => entry === undefined || isText(entry)),
);
export const DURATION = rule('a positive number of milliseconds', (value) => typeof value === 'number' && value > 0);
export const WAIT = rule('a number of milliseconds, 0 or more', (value) => typeof value === 'number' && value >= 0);
export const COUNT = rule(
  'a whole number above 0',
  (value) => value === Infinity || (Number.isInteger(value) && (value as number) > 0),
);

export function oneOf(choices: readonly string[]): Rule {
  const expected = choices
    .map(quoted)
    .join(', ')
    .replace(/, (?=[^,]*$)/, ' or ');
  return rule(expected, (value) => choices.includes(value as string));
}

export function withMethods(expected: string, ...methods: readonly string[]): Rule {
  return rule(expected, (value) =>
    methods.every((method) => typeof (value as Record<string, unknown> | null)?.[method] === 'function'),
  );
}

export const SIGNAL = withMethods('an AbortSignal', 'addEventListener');
export const LOGGER = withMethods('a winston logger', 'warn');
export const STORE = withMethods('a store plugin', 'get', 'set');

export const nested = (members: RuleTable): Rule => ({ ...OBJECT, members });
export const required = (optional: Rule): Rule => ({ ...optional, isRequired: true });

export function either(first: Rule, second: Rule): Rule {
  const accepts = (value: unknown): boolean => first.accepts(value) || second.accepts(value);
  return { expected: `${first.expected}, or ${second.expected}`, accepts, members: first.members ?? second.members };
}

export function oneOrMany(each: Rule): Rule {
  return rule(`${each.expected}, or a list of these`, (value) => [value].flat().every(each.accepts));
}

/** An option that has no rule, or whose value breaks its rule. */
export interface OptionProblem {
  readonly isUnknown: boolean;
  /** Completes a sentence whose subject is what takes the options. It quotes no value, which may be a secret. */
  readonly text: string;
}

/** The first problem. An unknown name comes first, since it is often why a required option is missing. */
export function findProblem(options: object, rules: RuleTable, path = ''): OptionProblem | undefined {
  const given = options as Record<string, unknown>;
  for (const name in given) {
    if (Object.hasOwn(rules, name) || given[name] === undefined) continue;
    const names = Object.keys(rules);
    const hint = suggestionFor(name, names) || ` The options are ${names.join(', ')}`;
    return { isUnknown: true, text: `has no option ${quoted(path + name)}.${hint}` };
  }
  return findWrongValue(options, rules, path);
}

/** Like `findProblem`, for an object whose other members are someone else's to check. */
export function findWrongValue(options: object, rules: RuleTable, path = ''): OptionProblem | undefined {
  const given = options as Record<string, unknown>;
  for (const name in rules) {
    const [value, expectation] = [given[name], rules[name] as Rule];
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

/** Joins a subject and a problem's text, which may end in a question. */
export function sentence(subject: string, text: string): string {
  return `${subject} ${text}${/[.?]$/.test(text) ? '' : '.'}`;
}

/**
 * Checks an options object from a user, so that a misspelt option cannot switch a protection off unnoticed. An option
 * that is `undefined` counts as left out. `subject` names what takes the options, and begins the error's message.
 * An unknown name is always `INVALID_CONFIG`, and a wrong value is `wrongValueCode`.
 */
export function checkOptions(
  subject: string,
  options: unknown,
  rules: RuleTable,
  wrongValueCode: ErrorCode = 'INVALID_CONFIG',
): void {
  const given = options ?? {};
  if (!isRecord(given)) throw new PatchbayError(wrongValueCode, `${subject} takes its options as an object.`);
  const problem = findProblem(given, rules);
  if (problem)
    throw new PatchbayError(problem.isUnknown ? 'INVALID_CONFIG' : wrongValueCode, sentence(subject, problem.text));
}
