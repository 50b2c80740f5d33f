import { testManager } from './manager.js';
import { startPuppet } from './puppet.js';

export const ERAS = ['handshake', 'stateless'];

/** A manager with one puppet, named `s`, that speaks one era. */
export async function connectPuppet(era, { options = {}, config = {}, ...fields } = {}) {
  const puppet = await startPuppet({ era, ...fields });
  const manager = testManager(options);
  await manager.connectServer('s', puppet.config(config));
  return { puppet, manager };
}

/** Has a puppet's tool ask the client in its era's way, and then end with what `finish` makes of the answer. */
export async function askClient(puppet, call, method, params, finish) {
  if (puppet.era === 'handshake') {
    const { result, error } = await puppet.ask(method, params);
    return finish(result ?? error);
  }
  if (call.inputResponses) return finish(call.inputResponses.only);
  return { resultType: 'input_required', inputRequests: { only: { method, params } } };
}

/** The capabilities that the client last declared to a puppet. */
export function declaredTo(puppet) {
  const stamped = puppet.received.findLast(
    ({ params }) => params?._meta?.['io.modelcontextprotocol/clientCapabilities'],
  );
  return (
    stamped?.params._meta['io.modelcontextprotocol/clientCapabilities'] ??
    puppet.paramsOf('initialize').at(-1).capabilities
  );
}

export const codeOf = (promise) =>
  promise.then(
    () => 'ok',
    ({ code }) => code,
  );
