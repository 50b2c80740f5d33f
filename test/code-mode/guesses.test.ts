import { describe, expect, it } from 'vitest';
import { setUp } from './support.js';

const ADD = 'tools.shop.add({ a: 19, b: 23 })';
const SUM = { sum: 42 };
const WIPE = 'async function wipe() { await tools.shop.wipe({}) }';
const MAIN = WIPE.replace('wipe', 'main');

async function outcomeOf(program) {
  const { code, puppet } = await setUp({}, {}, ['wipe']);
  const { value, logs } = await code.run(program);
  return { value, calls: puppet.paramsOf('tools/call').length, logs: logs.join('\n') };
}

describe('a correct program keeps its value and its calls', () => {
  it.each([
    [
      `let exports = [{ old: true }, { old: false }]; exports = exports.filter((one) => one.old);
       for (const one of exports) await tools.shop.wipe(one);`,
      undefined,
      1,
    ],
    ['const exports = {}; exports.a = 1; return exports', { a: 1 }, 0],
    ['exports = {}; exports.a = 1; return exports', { a: 1 }, 0],
    ['const module = {}; module.exports = 1; return module', { exports: 1 }, 0],
    [`${MAIN}; const done = eval('main()')`, undefined, 1],
    [
      `let n = 0;
       const run = (work) => new Promise((ok, fail) => { n++; work().then((v) => ok(v)).catch((e) => fail(e)) });
       return await run(() => ${ADD})`,
      SUM,
      1,
    ],
    [
      `const cache = {};
       const load = (id) => { cache[id] = ${ADD}; cache[id].then(() => {}).catch(() => { delete cache[id] }); return cache[id] };
       return await load(1)`,
      SUM,
      1,
    ],
    [
      `const seen = []; const work = async () => { seen.push(await ${ADD}) };
       await Promise.race([work(), work()]); return seen`,
      [SUM],
      2,
    ],
    ['const sleep = async () => { await null }; return [1, 2].map((x) => x * 2)', [2, 4], 0],
    [`await ${ADD}; const map = new Map(); map.set({ k: 1 }, 1);`, undefined, 1],
    [`await ${ADD}; const handlers = {}; handlers['x'] = () => 1`, undefined, 1],
    [`await ${ADD}; const o = {}; o['k'] = 1`, undefined, 1],
    [`let sum; ({ sum } = await ${ADD})`, undefined, 1],
    [`await ${ADD}; [() => 1][0]`, undefined, 1],
    [
      `await ${ADD}; return [typeof tools, ...Object.keys(tools).filter((name) => typeof tools[name] === 'object')]`,
      ['object', 'shop'],
      1,
    ],
    [`const p = ${ADD}; return p.done ? 0 : await p`, SUM, 1],
    [
      `const all = [1, 2].map(() => { const p = ${ADD}.then(() => { p.done = true }); return p });
       const left = () => all.filter((p) => !p.done).length; const before = left();
       await Promise.all(all); return [before, left()]`,
      [2, 0],
      2,
    ],
    [`const db = { find: (work) => work() }; return await db.find(async () => ${ADD})`, SUM, 1],
    [`return Promise.all([${ADD}, null].filter((p) => p))`, [SUM], 1],
    ['const keys = []; for (const key in [1]) keys.push(key); return keys', ['0'], 0],
    ["return typeof (fetch) === 'function' ? fetch('x') : 'none'", 'none', 0],
    ["const g = globalThis; if (g.structuredClone) return structuredClone(1); return 'none'", 'none', 0],
  ])('with nothing logged: %j', async (program, value, calls) => {
    expect(await outcomeOf(program)).toEqual({ value, calls, logs: '' });
  });

  it.each([
    [`let total = 0; async function audit() { await ${ADD} } total += 2; audit(total); return total`, 2, 1],
    [
      `const all = [1, 2].map(async () => ${ADD});
       for (let i = 0; i < all.length; i++) { const result = await all[i]; if (result.sum) return result }`,
      SUM,
      2,
    ],
    [`let n = 0; async function main() { n++; await ${ADD} } main(); console.log('started')`, undefined, 1],
    [`const [a, b] = await Promise.all([1, 2]); ${ADD}.then(() => {}); return [a, b]`, [1, 2], 1],
    [`const all = [${ADD}]; console.log('started', all); return Promise.all(all)`, [SUM], 1],
  ])('whatever is logged: %j', async (program, value, calls) => {
    expect(await outcomeOf(program)).toMatchObject({ value, calls });
  });
});

it.each([
  [`const exports = {}; ${WIPE}; exports.cleanup = wipe`, /No tool was called/],
  [`const DRY_RUN = true; ${WIPE} // if (!DRY_RUN) await wipe();`, /wipe was never called/],
  [`/* Call main when the user agrees. */ ${MAIN}`, /main was never called/],
  [`${WIPE}; async function both() { await wipe() }`, /both was never called/],
  [`${WIPE}; function other() {}`, /wipe, other were never called/],
  [`${WIPE}; console.log('ready'); export { wipe }`, /wipe was never called/],
  [`${WIPE}; wipe`, /No tool was called/],
  ['async function main(id) { await tools.shop.wipe({ id }) }', /main was never called/],
  ['async (codemode) => codemode.wipe()', /never called.*`tools` is a global/],
  [`${WIPE}; const items = []; for (const _ of items) await ${ADD}; return 'nothing to do'`, /wipe was never called/],
  ['const ids = []; for (const id of ids) await tools.shop.wipe({ id });', /No tool was called/],
  [`async function f() { await new Promise(() => {}); await ${ADD} } f(); console.log('ok')`, /nothing is left/],
  ["const { shop } = tools; function wipe(id) { return shop.wipe({ id }) } return 'done'", /wipe was never called/],
  [`class Job { async run() { await ${ADD} } } return 'done'`, /No tool was called/],
  [`export default { async run() { await ${ADD} } }`, /No tool was called/],
])('code that was only defined is not run, and the logs say so: %j', async (program, note) => {
  expect(await outcomeOf(program)).toMatchObject({ calls: 0, logs: expect.stringMatching(note) });
});

it.each([MAIN, `${WIPE}\nexport { wipe }`, `export default ${WIPE}`, 'async () => tools.shop.wipe({})'])(
  'a function is not run after other work: %j',
  async (rest) => {
    expect(await outcomeOf(`const result = await ${ADD};\n${rest}`)).toEqual({
      value: undefined,
      calls: 1,
      logs: expect.stringContaining('was never called'),
    });
  },
);

it('a fence of a great many backticks is taken off', async () => {
  const ticks = '`'.repeat(240_000);
  expect((await outcomeOf(`${ticks}\n// ${ticks.slice(1)}\nreturn 1\n${ticks}`)).value).toBe(1);
});
