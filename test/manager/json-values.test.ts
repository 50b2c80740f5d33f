import { runInNewContext } from 'node:vm';
import { expect, it } from 'vitest';
import { testManager } from '../support/manager.js';
import { startPuppet } from '../support/puppet.js';

async function connected(options) {
  const puppet = await startPuppet({ prompts: [{ name: 'p' }] });
  const manager = testManager(options);
  await manager.connectServer('s', puppet.config());
  await manager.getAllPrompts();
  return { puppet, manager };
}

class Amount {
  #cents = 5;
  get cents() {
    return this.#cents;
  }
}

it.each([
  ['NaN', NaN],
  ['-Infinity', -Infinity],
  ['undefined', [undefined], '.0'],
  ['undefined', Array(1), '.0'],
  ['a function', () => 1],
  ['a symbol', Symbol('a')],
  ['a promise', Promise.resolve(1)],
  ['an instance of Map', new Map([[1, 2]])],
  ['an instance of Set', runInNewContext('new Set([1])')],
  ['an instance of RegExp', /a/],
  ['an instance of Error', new Error('a')],
  ['an instance of URLSearchParams', new URLSearchParams('a=1')],
  ['an instance of Amount', new Amount()],
  ['binary data', new Uint8Array(1)],
  ['binary data', Buffer.from('a')],
  ['an invalid Date', new Date('soon')],
  ['NaN', { toJSON: () => NaN }],
])('refuses %s, wherever it is given (%#)', async (what, value, below = '') => {
  const middleware = (call, next) => next(call.context ? { ...call, args: call.context } : call);
  const { manager, puppet } = await connected({ middleware });
  const given = { rows: [{ days: value }] };
  const before = puppet.received.length;
  for (const send of [
    () => manager.executeTool('echo', given),
    () => manager.executeTool('echo', {}, { meta: given }),
    () => manager.executeTool('echo', {}, { context: given }),
    () => manager.getPrompt('p', given),
    () => manager.request('s', 'acme/do', given),
  ]) {
    const message = expect.stringContaining(`rows.0.days${below}" is ${what}`);
    await expect(send()).rejects.toMatchObject({ code: 'INVALID_ARGUMENTS', message });
  }
  expect(puppet.received).toHaveLength(before);
});

it('refuses arguments that are a promise or a map, are circular, or have NaN far down', async () => {
  const { manager } = await connected();
  const circular = {};
  circular.left = circular.right = circular;
  const deep = Array.from({ length: 500 }).reduce((inner) => ({ inner }), NaN);
  for (const args of [Promise.resolve({}), new Map([['a', 1]]), circular, deep])
    await expect(manager.executeTool('echo', args)).rejects.toMatchObject({ code: 'INVALID_ARGUMENTS' });
});

it('sends what users mean: a Date, a toJSON, the fields of an instance, and no undefined member', async () => {
  const { manager, puppet } = await connected();
  class Filter {
    days = 3;
    limit = undefined;
  }
  const bare = Object.assign(Object.create(null), { a: 1 });
  const foreign = runInNewContext('({ list: [{}] })');
  const args = {
    at: new Date(0),
    url: new URL('https://a.example/'),
    filter: new Filter(),
    bare,
    foreign,
    no: undefined,
  };
  await manager.executeTool('echo', args);
  expect(puppet.paramsOf('tools/call')[0].arguments).toStrictEqual(JSON.parse(JSON.stringify(args)));
});
