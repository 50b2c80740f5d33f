import { anthropicTools } from 'mcp-patchbay/agents';
import { expect, it } from 'vitest';
import { textOf } from '../support/index.js';
import { tool } from '../support/puppet.js';
import { setUp } from './support.js';

async function asModel(...settings) {
  const context = await setUp(...settings);
  const [find, run] = context.code.getAllTools().map((one) => async (args) => {
    const result = await one.execute(args);
    return `${result.isError ? '! ' : ''}${textOf(result)}`;
  });
  return { ...context, find, run };
}

it('finds tools as signatures that a program can copy', async () => {
  const { find } = await asModel();
  expect(await find({ query: 'add numbers', limit: 1 })).toBe(
    '/** Add two numbers. */\ntools.shop.add(args: { a: number; b: number }): Promise<{ sum: number }>',
  );
  expect(await find({ server: 'shop', limit: 2 })).toMatch(
    /tools\.shop\["say-it"\]\(.*\): Promise<string>\n\n\/\/ 3 more/,
  );
  expect(await find({ query: null })).toBe('tools.shop: add, say-it, reply, fail, hang');
  expect(await find({ query: 'zzzz' })).toMatch(/^No tool matches.*\ntools\.shop: /);
  expect(await find({ query: 'add numbers', offset: 600 })).toMatch(/^"offset" is past the last match/);
  expect(await find({ server: 'shoq' })).toMatch(/^! NOT_FOUND/);
  expect(await find({ query: 'add', limit: 0 })).toMatch(/^! INVALID_ARGUMENTS: "limit"/);
});

it('shortens a long signature, unless the tool is asked for by name', async () => {
  const description = `Weigh a parcel. ${'More. '.repeat(200)}The end.`;
  const { find } = await asModel({}, {}, [tool('weigh-it', { description })]);
  expect(await find({ query: 'parcel' })).toMatch(/… \*\/\n.*\n\/\/ Shortened/);
  expect(await find({ query: 'weigh-it', limit: 1 })).toContain('The end. */');
});

it('says which servers a search could not cover', async () => {
  const { find, run, manager } = await asModel();
  await manager.connectServer('down', { command: process.execPath, args: ['-e', '0'] }).catch(() => {});
  expect(await find({ query: 'add' })).toMatch(/Not searched:\ntools\.down: no tools known \(failed: /);
  expect(await run({ code: 'await tools.down.any()' })).toMatch(/^! CONNECT_FAILED: The program failed at line 1/);
});

it('shows the value and the logs, also of a program that fails', async () => {
  const { run } = await asModel();
  expect(await run({ code: '```ts\nconsole.log(1);\nreturn { id: 2n ** 64n };\n```' })).toBe(
    '{"id":18446744073709551616}\n\nLogs:\n1',
  );
  expect(await run({ code: 'console.log("a");\nb' })).toMatch(
    /^! INVALID_ARGUMENTS: .* line 2: ReferenceError[^]*Logs:\na$/,
  );
  expect(await run({ code: 'const two = 1 + 1' })).toContain('Use `return`');
  expect(await run({})).toBe('! INVALID_ARGUMENTS: "code" is required.');
});

it('is a source for an adapter', async () => {
  const { code } = await setUp();
  const adapter = anthropicTools(code);
  expect((await adapter.definitions()).map(({ name }) => name)).toEqual(
    expect.arrayContaining(['find_tools', 'run_code']),
  );
  const input = { code: 'return (await tools.shop.add({ a: 19, b: 23 })).sum' };
  const [result] = await adapter.run([{ type: 'tool_use', id: 'one', name: 'run_code', input }]);
  expect(result).toMatchObject({ tool_use_id: 'one', content: [{ type: 'text', text: '42' }] });
});
