import { insertion, type SourceEdit, TokenizedSource } from './tokens.js';

// The WebAssembly build of QuickJS does not report unhandled rejections, so every promise is tracked where it is
// created. The prelude below patches `Promise`. Async functions bypass that, so their source is rewritten.

const TRACK = '__trackPromise';

/**
 * Source code that runs in QuickJS. It returns live collections. `unhandled` has the reason of each unhandled rejection.
 * `detached` has each unfinished async function or `then` callback that nothing waits for.
 * `ignored` has the server and tool of each call that nothing has waited for.
 */
export const REJECTIONS_PRELUDE = String.raw`({ HANDLED, guard, reads }) => {
  const Native = Promise;
  const { prototype } = Native;
  const { then } = prototype;
  const unhandled = new Map();
  const detached = new Set();
  const NAMES = Symbol();
  const ignored = new Set();
  let isTracking = false;

  const markHandled = (promise) => {
    if (isTracking || promise === prototype) return;
    Reflect.set(promise, HANDLED, true);
    unhandled.delete(promise);
    ignored.delete(promise[NAMES]);
    detached.delete(promise);
    reads.delete(promise);
  };
  const track = (promise) => {
    if (isTracking) return promise;
    isTracking = true;
    try {
      const onRejected = (reason) => {
        detached.delete(promise);
        if (!promise[HANDLED]) unhandled.set(promise, reason);
      };
      then.call(promise, () => detached.delete(promise), onRejected);
    } finally {
      isTracking = false;
    }
    return promise;
  };
  const trackWork = (promise) => {
    detached.add(promise);
    return track(promise);
  };
  // Promise.all and Promise.race pass built-in callbacks, and a program may leave their other promises behind.
  const isProgramCode = (callback) => typeof callback === 'function' && callback.fileName === 'program';

  // An await does not call "then", but it does read the promise's constructor.
  Object.defineProperty(prototype, 'constructor', {
    get() {
      markHandled(this);
      return Native;
    },
  });
  prototype.then = function (onFulfilled, onRejected) {
    const isWork = isProgramCode(onFulfilled) || (detached.has(this) && isProgramCode(onRejected));
    markHandled(this);
    return (isWork ? trackWork : track)(then.call(this, onFulfilled, onRejected));
  };
  for (const name of ['all', 'allSettled']) {
    const join = Native[name];
    Native[name] = function (promises) {
      return trackWork(join.call(this, promises));
    };
  }
  globalThis.Promise = new Proxy(Native, { construct: (...args) => track(Reflect.construct(...args)) });
  Object.defineProperty(globalThis, '${TRACK}', { value: (promise) => trackWork(guard(promise)) });
  // These take a promise for a true value, and so give a wrong result with no error.
  for (const name of 'filter find findIndex findLast findLastIndex some every sort toSorted'.split(' ')) {
    const method = Array.prototype[name];
    Array.prototype[name] = function (callback, self) {
      const isAsync = isProgramCode(callback) && /^[^(]*\(\.\.\.__args\)/.test(callback);
      if (!isAsync) return method.call(this, callback, self);
      const remedy = 'Get the answers first, with "await Promise.all(list.map(async …))".';
      throw new TypeError('"' + name + '" does not await its callback. ' + remedy);
    };
  }
  // The set holds names and not promises, which would keep their results in memory.
  const trackCall = (promise, names) => {
    ignored.add((promise[NAMES] = names));
    return guard(promise);
  };
  return { unhandled, detached, ignored, trackCall };
}`;

/** Rewrites each async function as a plain one that calls an async arrow and tracks it. Line numbers are kept. */
export function withTrackedFunctions(source: string): string {
  const code = new TokenizedSource(source);
  const { tokens, scopes } = code;
  const textAt = (index: number): string => code.textAt(index);

  /** The index of the `async` of the function or method whose parameters open at `paren`. Generators give none. */
  const keywordBefore = (paren: number): number | undefined => {
    let name = textAt(paren - 1) === ']' ? code.partnerOf(paren - 1, '[', -1) : paren - 1;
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
    const parametersEnd = code.partnerOf(first, ')', 1);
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

  return code.edited(edits);
}
