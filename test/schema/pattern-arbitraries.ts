import fc from 'fast-check';

const words = (text) => text.trim().split(/\s+/);

/** The characters on which engines disagree, beside a few ordinary ones. */
const LETTERS = [
  ...Array.from('aaabbAk1_-.{ \t\n\r\v\b\0\u0085\u00a0\u180e\u2028\ufeff\u017f\u212aéĀ中😀😁\u{1d800}'),
  '\ud83d',
  '\ude00',
];
const CHARACTERS = words(String.raw`
  a a b b A k 1 _ - é 中 😀 . . \. \s \S \w \W \d \D \n \r \v \0 \cJ \x61 \u00e9 \u2028 \ud83d \ude00 \ud83d\ude00 \u{1f600}
  [ab] [^a] [a-z] [^] [] [\s\S] [^\s] [^\W1] [\b] [\]a] [[a] [😀-😁] [😀a] [^😀] [\ud800-\udbff] [\0-\x7f] [à-ÿ] [\u0080-\uffff]
  \p{L} \P{Ll} [\p{Script=Han}\d]`);
/** Valid only without the `u` flag. */
const LEGACY = words(String.raw`\- \_ \a { } ] a{,2} [\w-.] \01 \8 \c \k \u \x \p [\200]`);
const QUANTIFIERS = words('* + ? *? +? ?? {2} {0} {0,2} {1,} {2,3}? {1,20}');

const { pattern } = fc.letrec((tie) => ({
  pattern: fc.array(tie('sequence'), { minLength: 1, maxLength: 2 }).map((parts) => parts.join('|')),
  sequence: fc.array(tie('term'), { maxLength: 3 }).map((parts) => parts.join('')),
  term: fc.oneof(
    { weight: 8, arbitrary: tie('atom') },
    { weight: 8, arbitrary: fc.tuple(tie('atom'), fc.constantFrom(...QUANTIFIERS)).map((parts) => parts.join('')) },
    { weight: 3, arbitrary: fc.constantFrom('^', '$', '\\b', '\\B') },
  ),
  atom: fc.oneof(
    { maxDepth: 2 },
    { weight: 30, arbitrary: fc.constantFrom(...CHARACTERS) },
    { weight: 2, arbitrary: fc.constantFrom(...LEGACY, '\\1') },
    {
      weight: 6,
      arbitrary: fc
        .tuple(fc.constantFrom(...words('( ( ( (?: (?: (?: (?<name> (?= (?! (?<= (?<!')), tie('pattern'))
        .map(([opening, body]) => `${opening}${String(body)})`),
    },
  ),
}));

/** What JSON Schema means by a pattern, and what servers mean by one that the `u` flag refuses. */
export function regExpOf(source) {
  for (const flags of ['u', '']) {
    try {
      return new RegExp(source, flags);
    } catch {}
  }
  return undefined;
}

/** The last form has a branch that backtracks, so that the rest is matched by the linear engine too. */
const FORMS = [(p) => p, (p) => `^(?:${p})$`, (p) => `^(?:${p})$|^(?:z+)+!`, (p) => `${p}|^(?:z+)+!`];

export const patterns = fc
  .tuple(pattern, fc.constantFrom(...FORMS))
  .map(([source, form]) => form(source))
  .filter((source) => regExpOf(source) !== undefined);

export const texts = fc.array(fc.constantFrom(...LETTERS), { maxLength: 4 }).map((letters) => letters.join(''));
