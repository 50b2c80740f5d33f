import { type AST, RegExpParser } from '@eslint-community/regexpp';

/** A regular expression, reduced to what decides its cost. `RegExp` is asked what each character or class matches. */
export type Term =
  | { readonly kind: 'character' | 'assertion'; readonly source: string }
  | { readonly kind: 'sequence' | 'choice'; readonly terms: readonly Term[] }
  | { readonly kind: 'repeat'; readonly body: Term; readonly min: number; readonly max: number }
  | { readonly kind: 'lookahead'; readonly body: Term }
  /** A lookbehind, a group with modifiers, or a backreference. */
  | { readonly kind: 'other'; readonly body: Term };

/** `u` wherever the pattern is valid with it. */
export type Flags = 'u' | '';

export function parsePattern(source: string, flags: Flags): Term {
  return choiceOf(new RegExpParser().parsePattern(source, 0, source.length, { unicode: flags === 'u' }).alternatives);
}

function choiceOf(alternatives: readonly AST.Alternative[]): Term {
  const terms = alternatives.map(({ elements }): Term => ({ kind: 'sequence', terms: elements.map(termOf) }));
  return { kind: 'choice', terms };
}

function termOf(node: AST.Element): Term {
  switch (node.type) {
    case 'Quantifier':
      return { kind: 'repeat', body: termOf(node.element), min: node.min, max: node.max };
    case 'Group':
    case 'CapturingGroup': {
      const body = choiceOf(node.alternatives);
      return node.type === 'Group' && node.modifiers ? { kind: 'other', body } : body;
    }
    case 'Assertion':
      if (!('alternatives' in node)) return { kind: 'assertion', source: node.raw };
      return { kind: node.kind === 'lookahead' ? 'lookahead' : 'other', body: choiceOf(node.alternatives) };
    case 'Backreference':
      return { kind: 'other', body: { kind: 'sequence', terms: [] } };
    default:
      // Without the `u` flag, the backslash of a `\c` that no letter follows stands for itself.
      return { kind: 'character', source: node.raw === '\\' ? '\\\\' : node.raw };
  }
}

/** Whether a character term names code points beyond ASCII, or has an escape that could. */
export function namesNonAscii(source: string): boolean {
  return /[^ -~]|\\[pPux\d]/.test(source);
}

/** False only for a character term that is sure to match nothing beyond ASCII. */
export function mayMatchNonAscii(source: string): boolean {
  return namesNonAscii(source) || /^\.|^\[\^|\\[sSDW]/.test(source);
}
