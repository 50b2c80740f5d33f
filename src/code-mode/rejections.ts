import { createRequire } from 'node:module';
import type * as Parser from 'sucrase/dist/types/parser/index.js';
import type * as Tokens from 'sucrase/dist/types/parser/tokenizer/types.js';

// The WebAssembly build of QuickJS does not report unhandled rejections, so every promise is tracked where it is
// created. The prelude below patches `Promise`. Async functions bypass that, so their source is rewritten.

// Sucrase keeps its type declarations in a separate folder from its code.
const load = createRequire(import.meta.url);
const { parse } = load('sucrase/dist/parser/index.js') as typeof Parser;
const { TokenType } = load('sucrase/dist/parser/tokenizer/types.js') as typeof Tokens;

const TRACK = '__trackPromise';

/** Source code that runs in QuickJS. It returns a live map from each unhandled rejected promise to its reason. */
export const REJECTIONS_PRELUDE = String.raw`() => {
  const Native = Promise;
  const { prototype } = Native;
  const { then } = prototype;
  const HANDLED = Symbol();
  const unhandled = new Map();
  let isTracking = false;

  const markHandled = (promise) => {
    if (isTracking || promise === prototype) return;
    Reflect.set(promise, HANDLED, true);
    unhandled.delete(promise);
  };
  const track = (promise) => {
    if (isTracking) return promise;
    isTracking = true;
    try {
      then.call(promise, undefined, (reason) => promise[HANDLED] || unhandled.set(promise, reason));
    } finally {
      isTracking = false;
    }
    return promise;
  };

  // An await does not call "then", but it does read the promise's constructor.
  Object.defineProperty(prototype, 'constructor', {
    get() {
      markHandled(this);
      return Native;
    },
  });
  prototype.then = function (onFulfilled, onRejected) {
    markHandled(this);
    return track(then.call(this, onFulfilled, onRejected));
  };
  globalThis.Promise = new Proxy(Native, { construct: (...args) => track(Reflect.construct(...args)) });
  Object.defineProperty(globalThis, '${TRACK}', { value: track });
  return unhandled;
}`;

interface SourceEdit {
  readonly start: number;
  readonly end: number;
  readonly text: string;
}

/** Rewrites each async function as a plain one that calls an async arrow and tracks it. Line numbers are kept. */
export function withTrackedFunctions(source: string): string {
  const { tokens, scopes } = parse(source, false, false, false);
  // The text inside a template literal may look like any token.
  const textAt = (index: number): string => {
    const token = tokens[index];
    return token && token.type !== TokenType.template ? source.slice(token.start, token.end) : '';
  };
  const insertion = (at: number, text: string): SourceEdit => ({ start: at, end: at, text });

  /** The index of the bracket that pairs with the one at `from`. */
  const partnerOf = (from: number, partner: string, step: 1 | -1): number => {
    let index = from;
    for (let depth = 1; depth > 0 && tokens[index]; ) {
      index += step;
      depth += Number(textAt(index) === textAt(from)) - Number(textAt(index) === partner);
    }
    return index;
  };

  /** The index of the `async` of the function or method whose parameters open at `paren`. Generators give none. */
  const keywordBefore = (paren: number): number | undefined => {
    let name = textAt(paren - 1) === ']' ? partnerOf(paren - 1, '[', -1) : paren - 1;
    if (textAt(name - 1) === '#' || (textAt(name - 1) === 'function' && textAt(name) !== '*')) name--;
    if (textAt(name - 1) !== 'async') return undefined;
    return source.slice(tokens[name - 1]!.end, tokens[name]!.start).includes('\n') ? undefined : name - 1;
  };

  const edits = scopes.flatMap(({ isFunctionScope, startTokenIndex: first, endTokenIndex }): SourceEdit[] => {
    if (!isFunctionScope) return [];
    const { start } = tokens[first]!;
    const closing = insertion(tokens[endTokenIndex - 1]!.end, ')(...__args)); }');
    const arrowAt = (at: number): SourceEdit[] => [insertion(at, `(...__args) => { return ${TRACK}((`), closing];
    // The scope of `async x => …` starts at its keyword, and any other function's at its parameters.
    if (textAt(first) === 'async') return textAt(first + 2) === '=>' ? arrowAt(start) : [];
    if (textAt(first) !== '(') return [];
    const parametersEnd = partnerOf(first, ')', 1);
    if (textAt(parametersEnd + 1) === '=>')
      return textAt(first - 1) === 'async' ? arrowAt(tokens[first - 1]!.start) : [];
    const keyword = keywordBefore(first);
    if (keyword === undefined) return [];
    return [
      { start: tokens[keyword]!.start, end: tokens[keyword]!.end, text: '' },
      insertion(start, `(...__args) { return ${TRACK}((async `),
      insertion(tokens[parametersEnd]!.end, ' =>'),
      closing,
    ];
  });

  let result = '';
  let copied = 0;
  for (const { start, end, text } of edits.sort((a, b) => a.start - b.start)) {
    result += source.slice(copied, start) + text;
    copied = end;
  }
  return result + source.slice(copied);
}
