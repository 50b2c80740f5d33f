/**
 * Source code that runs in QuickJS. It makes the use of a promise in place of its value an error, where JavaScript would
 * give `undefined`, `{}` or `[object Promise]`. Its `guard` also protects one promise from being spread.
 */
export const FORGOTTEN_AWAIT_PRELUDE = String.raw`() => {
  const { prototype } = Promise;
  const MESSAGE =
    'A promise stands where its value should. Await it first: "await tools…(args)", or "await Promise.all(list)".';
  const refuse = () => {
    throw new TypeError(MESSAGE);
  };
  const PROTOCOLS = [Symbol.iterator, Symbol.asyncIterator, Symbol.toPrimitive];
  const isMisuse = (key) => (typeof key === 'symbol' ? PROTOCOLS.includes(key) : !(key in Object.prototype));
  // Only a member that promises lack is looked up this far along their prototype chain.
  const traps = {
    get: (target, key, receiver) => (isMisuse(key) ? refuse() : Reflect.get(target, key, receiver)),
    has: (target, key) => (isMisuse(key) ? refuse() : key in target),
  };
  Object.setPrototypeOf(prototype, new Proxy({}, traps));
  Object.defineProperty(prototype, 'toString', { value: refuse, writable: true, configurable: true });
  const { keys } = Object;
  Object.keys = (value) => (value instanceof Promise ? refuse() : keys(value));
  // Spreading and Object.entries read own members only.
  const trap = { get: refuse, enumerable: true };
  return {
    guard: (promise) => Object.defineProperty(promise, 'a promise that was not awaited', trap),
    isForgottenAwait: (error) => error?.message === MESSAGE,
  };
}`;
