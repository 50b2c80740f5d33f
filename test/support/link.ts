/**
 * One replica's way to a store. While `state` is `down` every operation fails, and while it is `hung` each waits until
 * it is `up` again. Changes are not announced meanwhile. `before(name, key)` is awaited ahead of each operation.
 */
export function linkTo(store, before = (_name, _key): unknown => undefined) {
  let state = 'up';
  const held = [];
  const link = {
    setState(next: 'up' | 'down' | 'hung') {
      state = next;
      if (state === 'up') for (const release of held.splice(0)) release();
    },
    watch: (key, listener) => store.watch(key, () => state === 'up' && listener()),
  };
  for (const name of ['get', 'set', 'delete', 'withLock', 'expireAfter', 'listKeys']) {
    link[name] = async (...args) => {
      if (state === 'down') throw new Error('connection refused');
      if (state === 'hung') await new Promise((resolve) => held.push(resolve));
      await before(name, args[0]);
      return store[name](...args);
    };
  }
  return link;
}
