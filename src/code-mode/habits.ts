import { NO_IMPORTS } from './advice.js';
import type { TokenizedSource, TokenRange } from './tokens.js';

// Finds what models write out of habit, and what cannot work here.

/** These take a promise for a true value, and so give a wrong result with no error. */
const SYNCHRONOUS_METHODS = new Set('filter find findIndex findLast findLastIndex some every sort toSorted'.split(' '));
const CHANGING_METHODS = new Set('push unshift splice pop shift fill set add delete clear assign'.split(' '));
const CHANGING_OPERATOR = /^(\+\+|--|delete|[-+*/%&|^?]+=)$/;
const MAX_PATH_TOKENS = 20;

export interface Mistake {
  readonly message: string;
  readonly line: number;
}

/** The first mistake that is certain before the program runs. */
export function mistakeIn(code: TokenizedSource): Mistake | undefined {
  const isReexport = ({ first, end }: TokenRange): boolean =>
    code.textAt(first) === 'export' && code.textAt(end - 2) === 'from';
  // An import may also stand inside a wrapping function.
  const isImportAt = (at: number): boolean =>
    code.textAt(at) === 'import' &&
    /^[\w$'"{*]/.test(code.textAt(at + 1)) &&
    !['.', '?.'].includes(code.textAt(at - 1));
  const imported = code.statements.find(isReexport)?.first ?? code.tokens.findIndex((_, at) => isImportAt(at));
  if (imported >= 0) return { message: NO_IMPORTS, line: code.lineAt(imported) };
  const index = code.tokens.findIndex(
    (_, at) =>
      SYNCHRONOUS_METHODS.has(code.textAt(at)) &&
      code.textsOf({ first: at - 1, end: at + 3 }).join('') === `.${code.textAt(at)}(async` &&
      // A variable may be named `async`.
      ![')', ','].includes(code.textAt(at + 3)),
  );
  if (index < 0) return undefined;
  const remedy = 'Get the answers first, with `await Promise.all(list.map(async …))`.';
  return { message: `\`${code.textAt(index)}\` does not await its callback. ${remedy}`, line: code.lineAt(index) };
}

/**
 * Each variable that the program calls or takes a member of, with the path in which it first does: `shop.add`, or
 * `tools.shop.say-it` for `it`. One that it tests with `typeof` or on `globalThis` is left out, since that must not throw.
 */
export function calledVariables(code: TokenizedSource): [name: string, path: string][] {
  const paths = new Map<string, string>();
  const tested = new Set<string>();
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
    if (code.textAt(index - 1) === 'typeof' || code.textAt(index - 2) === 'globalThis') tested.add(name);
    if (!code.isVariableAt(index)) continue;
    const isInPath = ['(', '.', '['].includes(code.textAt(index + 1)) || code.textAt(index - 1) === '-';
    if (!isInPath || paths.has(name)) continue;
    paths.set(name, code.textsOf({ first: edgeOf(index, -1), end: edgeOf(index, 1) + 1 }).join(''));
  }
  return [...paths].filter(([name]) => !tested.has(name));
}

/** Whether the program assigns to a variable or changes a collection. If not, late work cannot change its output. */
export function mayChangeState(code: TokenizedSource): boolean {
  return code.tokens.some((_, at) => {
    const text = code.textAt(at);
    if (text === '=') return !code.isDeclaredAt(at - 1) && code.textAt(at - 1) !== '}';
    const isMethod = code.textAt(at - 1) === '.' && code.textAt(at - 4) !== 'tools';
    return isMethod ? CHANGING_METHODS.has(text) : CHANGING_OPERATOR.test(text);
  });
}
