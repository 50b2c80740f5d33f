import { quoted } from '../support/text/text.js';
import type { TextPlace } from './host-profile.js';

// What is left of a text after its variables are expanded must not hold another host's or a shell's form of variable.

/** Not inside a word, where a `$` is more likely part of a password. */
const START = String.raw`(?<![^\s=:/\\,;"'@])`;
const WORD_START = new RegExp(`${START}$`);
const TYPICAL_NAME = /^[A-Z]{2,}$|^[A-Z][A-Z\d]*(_[A-Z\d]+)+$/;
/** Other words that are far more often a variable's name than the start of a password. */
const LIKELY_NAME = /^[A-Z]{3,}\d$|^[a-z]+(_[a-z]+)+$|^[a-z]*([Tt]oken|[Kk]ey|Secret)$/;

/** Each form by the words that a message has for it. */
const FORMS: [described: string, pattern: RegExp, unlessIn?: TextPlace][] = [
  ['a "${{ … }}" template', /\$\{\{[^{}]*\}\}/],
  // `${name%.*}` and its like trim a path, for a program that runs its argument in a shell.
  ['a "${…}" placeholder', /\$\{(?![a-z_]+[%#])\s*[A-Za-z_][^{}]*\}/],
  ['a "{env:…}" or "{file:…}" placeholder', /\{(env|file):[^{}]+\}/],
  ['a "{{ … }}" template', /\{\{(\s*[A-Z][A-Z\d_]+\s*|\s*(env|secrets)\.\w+\s*| \w[\w.]* )\}\}/],
  ['a "{{ … }}" template', /^(Bearer )?\{\{\w+\}\}$/],
  ['a "%NAME%" variable', /^(Bearer )?%\w*(key|token|secret)%$/i, 'batch'],
  ['a "$env:NAME" variable', /\$env:[A-Za-z_]/i],
  // Not a URL's percent-encoding, as in %C3%A9COLE%20, nor the middle of a password.
  [
    'a "%NAME%" variable',
    /(?<![^\s=:;"'/\\])%([A-Z][A-Z\d]{2,}%(?!\w)|[A-Za-z]\w{2,}%[\\/])|%[A-Z]{2,}(_[A-Z\d]+)+%/,
    'batch',
  ],
];
const COMMAND = new RegExp(String.raw`${START}\$\(\s*[A-Za-z<./][^)]{0,1000}\)`);
const IF_TEXT = ', or if it is plain text, put all of it in a variable';
const ANY_COMMAND = /\$\(|`/;

export const isTypicalName = (name: string): boolean => TYPICAL_NAME.test(name);

interface PlaceholderScope {
  readonly place: TextPlace;
  /** Whether the host runs `$(…)` wherever it stands. */
  readonly runsCommands: boolean;
  /** Whether the host expands a `$NAME` inside a text, so that one which is left is not set. */
  readonly expandsBare: boolean;
  isSet(name: string): boolean;
  /** Whether the server's own `env` defines a variable, so that the server may expand it. */
  isServers(name: string): boolean;
}

/** Completes a sentence that starts with the field's name, if the text holds a placeholder. It quotes no secret. */
export function placeholderProblem(text: string, scope: PlaceholderScope): string | undefined {
  if (scope.place === 'script' || scope.place === 'prose') return undefined;
  if ((scope.runsCommands ? ANY_COMMAND : COMMAND).test(text)) {
    return 'has a command to substitute, which is never run. Put its output in a variable, and write ${NAME}';
  }
  const [described] = FORMS.find(([, pattern, unlessIn]) => unlessIn !== scope.place && pattern.test(text)) ?? [];
  if (described) return `has ${described}, which is not expanded in this file. Write \${NAME}${IF_TEXT}`;
  for (const { index, 1: name = '' } of text.matchAll(/\$([A-Za-z_]\w*)/g)) {
    const before = text.slice(Math.max(0, index - 'Bearer '.length), index);
    const [isTypical, isSet] = [isTypicalName(name), name.length > 1 && scope.isSet(name)];
    const isVariable = WORD_START.test(before)
      ? (isTypical && name.length > 2) || isSet || LIKELY_NAME.test(name) || before === 'Bearer '
      : isTypical && (isSet || (name.includes('_') && !/[\w$]$/.test(before)));
    if (!isVariable || scope.isServers(name)) continue;
    if (scope.expandsBare) return unsetBare(name, 'has a "$" before a word, which is');
    const shown = isTypical ? name : 'NAME';
    return `has "$${shown}", which is not expanded inside a text in this file. Write \${${shown}}${IF_TEXT}`;
  }
  return undefined;
}

export const unset = (name: string): string => `needs the variable ${quoted(name)}, which is not set`;

/** Text after a `$` may be part of a password, so only a typical name is shown. */
export const unsetBare = (name: string, subject: string): string =>
  isTypicalName(name) ? unset(name) : `${subject} read as a variable, which is not set`;
