import { describe, expect, it } from 'vitest';
import { asModel } from './support.js';

const ADD = 'tools.shop.add({ a: 19, b: 23 })';
const BODY = `{ const { sum } = await ${ADD}; return sum; }`;

const failure = (part) => expect.stringMatching(RegExp(`^! [^]*${part.source}`));

describe('a wrapped program', () => {
  it.each([
    `async () => ${BODY}`,
    `// Adds.\nasync (): Promise<number> => ${BODY};\n// Done.`,
    `(async () => ${BODY})`,
    `async () => (await ${ADD}).sum`,
    `() => ${ADD}.then(({ sum }) => sum)`,
    `async (tools) => ${BODY}`,
    `async tools => ${BODY}`,
    `async ({ tools }) => ${BODY}`,
    `async function () ${BODY}`,
    `async function main() ${BODY}`,
    `'use strict'\nconst a = 1\nconst run = async () => ${BODY}`,
    `function unused() {}\nasync function main() { return helper() }\nasync function helper() ${BODY}`,
    `async function again() { if (globalThis.once) ${BODY} globalThis.once = true; return again() }`,
    `async function main() ${BODY}\nmain();`,
    `main()\nasync function main() ${BODY}`,
    `async function main() ${BODY}\nawait main()`,
    `async function main() ${BODY}\nreturn main()`,
    `async function main() ${BODY}\nreturn await main()`,
    `async function main() ${BODY}\nmain().catch((error) => { console.error(error); process.exit(1); });`,
    `(async () => ${BODY})();`,
    `(async function () ${BODY}())`,
    `export default async function () ${BODY}`,
    `export default async function run() ${BODY}`,
    `export default async () => ${BODY};`,
    `export async function main() ${BODY}`,
    `const help = async () => ${BODY}\nconst run = () => help()\nmodule.exports = run`,
    `export const run = async () => ${BODY}`,
    `const run = async () => ${BODY}\nexport default run`,
    `const run = async () => ${BODY}\nexport { run as default };`,
    `export default async function main() ${BODY}\nawait main();`,
    `async function main() ${BODY}\nmain();\nmodule.exports = main;`,
    `export default (await ${ADD}).sum`,
    `module.exports = async () => ${BODY}`,
    `async function run() ${BODY}\nmodule.exports = { run };`,
    `exports.handler = async function () ${BODY}`,
    `import type { Sum } from './types';\nexport type Two = 2;\nconst { sum }: Sum = await ${ADD}\nsum`,
    `const result = await ${ADD}\nresult.sum // the answer`,
    `\`\`\`javascript\nasync () => ${BODY}\n\`\`\`\n`,
    `\`\`\`\r\nreturn (await ${ADD}).sum\`\`\``,
    `~~~ts\nreturn (await ${ADD}).sum`,
    `#!/usr/bin/env node\nreturn (await ${ADD}).sum`,
    `globalThis.all ??= []; all.push(await ${ADD}); return all[0].sum`,
    `shop = tools.shop; return (await shop.add({ a: 19, b: 23 })).sum`,
  ])('runs once: %j', async (program) => {
    expect(await (await asModel())(program)).toEqual({ text: '42', calls: 1 });
  });

  it.each([
    [`return async () => ${BODY}`, /never called/],
    [`Here it is:\n\`\`\`js\nawait ${ADD}\n\`\`\``, /no Markdown/],
    [`\`\`\`js\nawait ${ADD}\n\`\`\`\nOr:\n\`\`\`js\nawait ${ADD}\n\`\`\``, /no Markdown/],
    [`async def main():\n    return await call_tool("add", {})`, /not Python/],
  ])('that cannot run says why: %j', async (program, message) => {
    expect(await (await asModel())(program)).toEqual({ text: failure(message), calls: 0 });
  });

  it('does not have a function called that it left aside after other work', async () => {
    const { text, calls } = await (await asModel())(`const paid = await ${ADD};\nasync function refund() ${BODY}`);
    expect([text, calls]).toEqual([expect.stringContaining('refund was never called'), 1]);
  });

  it('keeps its line numbers', async () => {
    const { text } = await (await asModel())('```js\nexport\ndefault async () => {\nnull.x\n}\n```');
    expect(text).toEqual(failure(/at line 4/));
  });

  it('does not fail for the length of a last expression', async () => {
    const { text } = await (await asModel())("await tools.shop['say-it']({ words: 'x', times: 60_000 })");
    expect(text).toMatch(/^The program returned nothing[^]*too long to show/);
  });
});

describe('what a program does not have', () => {
  it.each([
    "import fs from 'fs'",
    "import * as shop from './servers/shop';",
    "import {\n  readFile,\n} from 'node:fs/promises'",
    "import 'dotenv/config'",
    "export * from 'fs'",
    "await (async () => { import fs from 'fs' })()",
    "const fs = await import('fs')",
    "const fs = require('fs')",
    "import fs = require('fs')",
    "await fetch('https://example.com')",
    'process.env.HOME',
    'await new Promise((resolve) => setTimeout(resolve, 10))',
    "await call_tool('add', {})",
    "const found = await search_tools('add')",
  ])('is named for %j', async (start) => {
    const { text, calls } = await (await asModel())(`${start}\nreturn ${ADD}`);
    expect([text, calls]).toEqual([failure(/line 1: .*no modules, files, network, environment or timers/), 0]);
  });
});

describe("another spelling of a tool's path", () => {
  it.each([
    'tools.say_it',
    "tools['say-it']",
    'say_it',
    'sayIt',
    'shop.say_it',
    'codemode.say_it',
    'tools.shop__say_it',
    'tools.shop_say_it',
    'mcp__shop__say_it',
    "tools['shop.say-it']",
    'tools.shop.sayIt',
    'tools.Shop.say_it',
    'tools.shop.say-it',
  ])('gets the right one: %s', async (path) => {
    const run = await asModel();
    const advice = 'Write `await tools.shop["say-it"](args)`.';
    expect(await run(`return await ${path}({})`)).toEqual({ text: failure(/Write/), calls: 0 });
    expect((await run(`try { await ${path}({}) } catch (error) { return error.message }`)).text).toContain(advice);
  });

  it('works for a name with dots, and `tools` can still be logged', async () => {
    const run = await asModel(['orders.list']);
    expect((await run('return tools.shop.orders.list()')).text).toBe('orders.list');
    expect((await run('console.log(tools); return 1')).text).toContain('{"shop":{"add":');
  });
});

it('says that a result has no MCP wrapper, if the program looks for one', async () => {
  const { text } = await (await asModel())(`const result = await ${ADD}; return result.content[0].text`);
  expect(text).toEqual(failure(/no MCP wrapper/));
});

describe('a forgotten await', () => {
  it.each([
    'return result.sum',
    'const { sum } = result',
    'return result?.[0]',
    'return { result }',
    'return [1].map(() => result)',
    'return `${result}`',
    'return result + 1',
    'return result > 1',
    'return result.toString()',
    'return JSON.stringify(result)',
    'return JSON.parse(result)',
    'return result.items.length',
    'try { result.map(String) } catch {} return 1',
    'await tools.shop.reply({ result })',
    'await tools.shop.reply(result)',
    'for (const item of result);',
    'return { ...result }',
    'return Object.keys(result)',
    'return Object.entries(result)',
    'return (async () => result)().sum',
    'throw result',
  ])('is an error in %j', async (use) => {
    expect((await (await asModel())(`const result = ${ADD};\n${use}`)).text).toEqual(failure(/Await it first/));
  });

  it.each([
    `const sums = []; [1, 2].forEach(async () => sums.push(await ${ADD})); return sums`,
    `const out = {}; ${ADD}.then((result) => { out.sum = result.sum }).catch(() => {}); return out`,
    `const sums = []; Promise.all([1, 2].map(async () => sums.push(await ${ADD}))); return sums`,
    `const sums = []; async function load() { sums.push(await ${ADD}) } load(); return { sums }`,
  ])('is an error where the value changes after the return: %j', async (program) => {
    const { text } = await (await asModel())(program);
    expect(text).toEqual(failure(/had not awaited[^]*tools\.shop\.add: ok/));
  });

  it.each([
    [`console.log(2); [1, 2].forEach(async () => console.log((await ${ADD}).sum)); console.log('Sent.')`, /42\n42\n/],
    [`[1, 2].map(async () => (await ${ADD}).sum)`, /^\[42,42\]$/],
    [`async function audit() ${BODY}\nconst id = 7;\nvoid audit();\nreturn { id }`, /^\{"id":7\}\n/],
    [`let total = 0; [1, 2].map(async () => { total += (await ${ADD}).sum }); return total`, /^0\n[^]*had not awaited/],
    [`const sums = []; [1].forEach(async () => sums.push(await ${ADD})); console.log(sums)`, /^The[^]*had not awaited/],
    [`const result = ${ADD}; console.log(result, { result })`, /^The[^]*Await it first.*"result".*Await it first/],
    [`return 'sum' in ${ADD}`, /^false[^]*no await/],
    [`return Promise.race([(async () => ${BODY})(), 7])`, /^7$/],
    [`return ${ADD} ? 'yes' : 'no'`, /^yes[^]*no await.*tools\.shop\.add/],
  ])('does not fail %j', async (program, text) => {
    expect((await (await asModel())(program)).text).toMatch(text);
  });

  it.each([
    '[1].forEach(async () => { await tools.shop.fail() })',
    'async function main() { await tools.shop.fail() }\nmain();',
    'async function main() { await tools.shop.fail() }\nvoid main();',
  ])('does not hide a failed call: %j', async (program) => {
    expect((await (await asModel())(program)).text).toEqual(failure(/No such order/));
  });

  it.each([`[1].filter(async () => (await ${ADD}).sum < 0)`, `[1].some(isPaid); async function isPaid() ${BODY}`])(
    'is refused before the callback runs: %j',
    async (use) => {
      const outcome = await (await asModel())(`\nreturn ${use}`);
      expect(outcome).toEqual({ text: failure(/line 2: .*does not await its callback/), calls: 0 });
    },
  );

  it('does not send a call that lacks an argument for it', async () => {
    const outcome = await (await asModel())(`const result = ${ADD};\nawait tools.shop.reply({ id: result.sum })`);
    expect(outcome.text).toEqual(failure(/line 2: .*Await it first.*\n.*\n- tools\.shop\.add: .*$/));
  });
});
