/**
 * Source code that runs in QuickJS. It makes the use of a promise in place of its value an error, where JavaScript would
 * give `undefined`, `{}` or `[object Promise]`. Its `guard` also protects one promise from being spread.
 */
export const FORGOTTEN_AWAIT_PRELUDE = String.raw`() => {
  const { prototype } = Promise;
  const ADVICE =
    'A promise stands where its value should. Await it first: "await tools…(args)", or "await Promise.all(list)".';
  const refuse = () => {
    throw new TypeError(ADVICE);
  };
  // A program may keep a tag of its own on a promise. So a read of a missing member is a mistake only if the promise is
  // never awaited and never gets that member.
  const reads = new Map();
  const misread = () => [...reads].find(([promise, { key }]) => !Object.hasOwn(promise, key))?.[1].error;
  const PROTOCOLS = [Symbol.iterator, Symbol.asyncIterator, Symbol.toPrimitive];
  const HANDLED = Symbol();
  // Only a member that promises lack is looked up this far along their prototype chain.
  const get = (target, key, promise) => {
    if (PROTOCOLS.includes(key)) refuse();
    const isMember = typeof key === 'string' && key !== 'toJSON' && !(key in target) && promise !== prototype;
    if (isMember && !promise[HANDLED] && !reads.has(promise)) reads.set(promise, { key, error: new TypeError(ADVICE) });
    return Reflect.get(target, key, promise);
  };
  Object.setPrototypeOf(prototype, new Proxy({}, { get }));
  Object.defineProperty(prototype, 'toString', { value: refuse, writable: true, configurable: true });
  const { keys } = Object;
  Object.keys = (value) => (value instanceof Promise ? refuse() : keys(value));
  // Spreading and Object.entries read own members only.
  const trap = { get: refuse, enumerable: true };
  const guard = (promise) => Object.defineProperty(promise, 'a promise that was not awaited', trap);
  return { ADVICE, HANDLED, refuse, guard, reads, misread };
}`;
