import type { TokenizedSource, TokenRange } from './tokens.js';

// Finds what models write out of habit, and what cannot work here.

const MAX_PATH_TOKENS = 20;

/** The line of the first import, if there is one. */
export function lineOfImport(code: TokenizedSource): number | undefined {
  const isReexport = ({ first, end }: TokenRange): boolean =>
    code.textAt(first) === 'export' && code.textAt(end - 2) === 'from';
  // An import may also stand inside a wrapping function.
  const isImportAt = (at: number): boolean =>
    code.textAt(at) === 'import' &&
    /^[\w$'"{*]/.test(code.textAt(at + 1)) &&
    !['.', '?.'].includes(code.textAt(at - 1));
  const imported = code.statements.find(isReexport)?.first ?? code.tokens.findIndex((_, at) => isImportAt(at));
  return imported < 0 ? undefined : code.lineAt(imported);
}

/**
 * Each variable that the program calls or takes a member of, with the path in which it first does: `shop.add`, or
 * `tools.shop.say-it` for `it`.
 */
export function calledVariables(code: TokenizedSource): Map<string, string> {
  const paths = new Map<string, string>();
  /** The end of the run of names, dots and hyphens, with no spaces, that goes from a token in one direction. */
  const edgeOf = (from: number, step: 1 | -1): number => {
    let index = from;
    while (Math.abs(index - from) < MAX_PATH_TOKENS && /^([\w$]+|[.-])$/.test(code.textAt(index + step))) {
      const left = Math.min(index, index + step);
      if (code.tokens[left]!.end !== code.tokens[left + 1]!.start) break;
      index += step;
    }
    return index;
  };
  for (const index of code.tokens.keys()) {
    const name = code.textAt(index);
    if (!code.isVariableAt(index)) continue;
    const isInPath = ['(', '.', '['].includes(code.textAt(index + 1)) || code.textAt(index - 1) === '-';
    if (!isInPath || paths.has(name)) continue;
    paths.set(name, code.textsOf({ first: edgeOf(index, -1), end: edgeOf(index, 1) + 1 }).join(''));
  }
  return paths;
}
