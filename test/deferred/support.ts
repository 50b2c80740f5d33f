import { MemoryStore } from 'mcp-patchbay';
import { testManager } from '../support/manager.js';
import { startPuppet, text, tool } from '../support/puppet.js';

export const DAY_MS = 24 * 60 * 60_000;

const properties = { amount: { type: 'integer' }, account: { type: 'string' } };
export const REFUND = tool('refund', { inputSchema: { type: 'object', properties } });

/** A server with `refund` and `look`, and a way to open any number of managers on it and on one store. */
export async function shop({ store = new MemoryStore(), ...fields } = {}) {
  const puppet = await startPuppet({ tools: [REFUND, 'look'], ...fields });
  const sent = () => puppet.paramsOf('tools/call').map((params) => params.arguments);
  puppet.answers['tools/call'] = ({ name }) => text(`${name} ${sent().length}`);
  async function open({ config = {}, ...options } = {}) {
    const manager = testManager({ store, confirmation: 'defer', ...options });
    await manager.connectServer('shop', puppet.config(config));
    return manager;
  }
  return { puppet, store, sent, open };
}

export const errorOf = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`It gave ${JSON.stringify(value)}.`)),
    (error) => error,
  );

export async function defer(provider, args: object = { amount: 5 }, options?) {
  const error = await errorOf(provider.executeTool('refund', args, options));
  if (error.code !== 'APPROVAL_REQUIRED') throw error;
  return error.deferredCall.id;
}

export async function approved(manager, ...call: [object?, object?]) {
  const id = await defer(manager, ...call);
  await manager.deferredCalls.approve(id);
  return id;
}

export const statesOf = async (manager) => (await manager.deferredCalls.list()).map(({ state }) => state);

/** The same store, with each operation passed through `around(method, args, proceed)`. `without` hides members. */
export function wrapStore(store, around, without: string[] = []) {
  const methods = ['get', 'set', 'setIfAbsent', 'delete', 'withLock', 'expireAfter', 'listKeys', 'watch'];
  const wrap =
    (method) =>
    (...args) =>
      method === 'watch' ? store.watch(...args) : (async () => around(method, args, () => store[method](...args)))();
  return Object.fromEntries(methods.filter((name) => !without.includes(name)).map((name) => [name, wrap(name)]));
}
