/** The structure of a regular expression. What one character or class matches is left for `RegExp` to say. */
export type Term =
  | { readonly kind: 'character'; readonly source: string }
  | { readonly kind: 'assertion'; readonly source: string }
  | { readonly kind: 'sequence' | 'choice'; readonly terms: readonly Term[] }
  | { readonly kind: 'repeat'; readonly body: Term; readonly min: number; readonly max: number }
  | { readonly kind: 'lookahead'; readonly body: Term }
  /** A lookbehind, a group with modifiers, a backreference, or a legacy escape that looks like one. */
  | { readonly kind: 'other'; readonly body: Term };

/** `u` wherever the pattern is valid with it. */
export type Flags = 'u' | '';

const EMPTY: Term = { kind: 'sequence', terms: [] };
const ASSERTION = /[$^]|\\[bB]/y;
const GROUP = /\((?:\?(?:<?[=!]|<[^>]+>|[a-z-]*:))?/y;
const LOOKBEHIND_OR_MODIFIERS = /^\(\?(?:<[=!]|[a-z-])/;
const BACKREFERENCE_OR_LEGACY = /\\(?:[1-9k]|0\d|c(?![A-Za-z]))/y;
const QUANTIFIER = /(?:[*+?]|\{\d+(?:,\d*)?\})\??/y;
const CHARACTER = /\[(?:\\.|[^\\\]])*\]|\\(?:u[\da-fA-F]{4}|x[\da-fA-F]{2}|c.|.)|./sy;
/** What is one character with the `u` flag, and several without. */
const UNICODE_CHARACTER = /\\[pPu]\{[^}]*\}|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|[\ud800-\udbff][\udc00-\udfff]/y;

/** Parses a pattern that `RegExp` has accepted with these flags. */
export function parsePattern(source: string, flags: Flags): Term {
  let position = 0;

  function take(token: RegExp): string | undefined {
    token.lastIndex = position;
    const text = token.exec(source)?.[0];
    position += text?.length ?? 0;
    return text;
  }

  /** Reads up to and including the parenthesis that ends the group. */
  function choice(): Term {
    const terms: Term[] = [];
    do terms.push(sequence());
    while (source[position++] === '|');
    return { kind: 'choice', terms };
  }

  function sequence(): Term {
    const terms: Term[] = [];
    while (position < source.length && source[position] !== '|' && source[position] !== ')') {
      const body = atom();
      const quantifier = take(QUANTIFIER);
      terms.push(quantifier ? { kind: 'repeat', body, ...boundsOf(quantifier) } : body);
    }
    return { kind: 'sequence', terms };
  }

  function atom(): Term {
    const assertion = take(ASSERTION);
    if (assertion) return { kind: 'assertion', source: assertion };
    if (take(BACKREFERENCE_OR_LEGACY)) return { kind: 'other', body: EMPTY };
    const group = take(GROUP);
    if (!group) return { kind: 'character', source: (flags && take(UNICODE_CHARACTER)) || (take(CHARACTER) as string) };
    const body = choice();
    if (group === '(?=' || group === '(?!') return { kind: 'lookahead', body };
    return LOOKBEHIND_OR_MODIFIERS.test(group) ? { kind: 'other', body } : body;
  }

  return choice();
}

function boundsOf(quantifier: string): { min: number; max: number } {
  const [symbol] = quantifier;
  if (symbol !== '{') return { min: symbol === '+' ? 1 : 0, max: symbol === '?' ? 1 : Infinity };
  const [min, max = min] = quantifier.slice(1, quantifier.indexOf('}')).split(',');
  return { min: Number(min), max: max === '' ? Infinity : Number(max) };
}

/** Whether a character term names code points beyond ASCII, or has an escape that could. */
export function namesNonAscii(source: string): boolean {
  return /[^ -~]|\\[pPux\d]/.test(source);
}

/** False only for a character term that is sure to match nothing beyond ASCII. */
export function mayMatchNonAscii(source: string): boolean {
  return namesNonAscii(source) || /^\.|^\[\^|\\[sSDW]/.test(source);
}
