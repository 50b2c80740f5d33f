import { AsyncLocalStorage } from 'node:async_hooks';
import { PatchbayError } from 'mcp-patchbay';
import { CodeMode, ProgramError } from 'mcp-patchbay/code-mode';
import { describe, expect, it, onTestFinished } from 'vitest';
import { collect } from '../support/manager.js';
import { form, Puppet, text } from '../support/puppet.js';
import { setUp } from './support.js';

describe('a program', () => {
  it('gets structured content or else text, and gives its value and logs', async () => {
    const { code } = await setUp();
    const result = await code.run(`
      const [{ sum }, words] = await Promise.all([tools.shop.add({ a: 1, b: 2 }), tools.shop['say-it']({ words: 'hé😀\\0!' })]);
      console.log('sum', sum, { a: [1] }, undefined);
      console.error(new RangeError('oh'));
      return { sum, words }; // the end`);
    expect(result).toEqual({
      value: { sum: 3, words: 'hé😀\0!' },
      logs: ['sum 3 {"a":[1]} undefined', 'RangeError: oh'],
    });
  });

  it('may be TypeScript', async () => {
    const { valueOf } = await setUp();
    const program = `interface Sum { sum: number }
      enum Size { Small = 2 }
      const first = <T,>(list: readonly T[]): T => list[0]!;
      return (first([await tools.shop.add({ a: Size.Small, b: 2 })]) as Sum).sum satisfies number;`;
    expect(await valueOf(program)).toBe(4);
  });

  it.each([
    ['', undefined],
    ['return null', null],
    ['return [new Map([["a", 1]]), new Set([1]), new Date(0)]', [{ a: 1 }, [1], '1970-01-01T00:00:00.000Z']],
    ['return Object.keys(tools).concat(Object.keys(tools.shop)[1])', ['shop', 'say-it']],
    ['return "\\ud800"', '\ud800'],
  ])('%j gives %j', async (program, value) => {
    expect(await (await setUp()).valueOf(program)).toEqual(value);
  });

  it('reads embedded text, and is told of media only where there is no text', async () => {
    const { valueOf } = await setUp();
    const image = { type: 'image', data: 'AA==', mimeType: 'image/png' };
    const resource = { type: 'resource', resource: { uri: 'x:1', text: 'two' } };
    const reply = (...content) => valueOf(`return tools.shop.reply(${JSON.stringify({ content })})`);
    expect(await reply({ type: 'text', text: 'one' }, image, resource)).toBe('one\ntwo');
    expect(await reply(image)).toBe('[image, which a program cannot read]');
  });

  it('can catch each kind of failed call', async () => {
    const { valueOf } = await setUp();
    const caught = await valueOf(`
      const calls = [tools.shop.fail(), tools.shop.add({ a: 'x' }), tools.shop.say_it(), tools.shopp.add(), tools.shop.add(1)];
      return (await Promise.allSettled(calls)).map(({ reason }) => reason);`);
    expect(caught).toMatchObject([
      { name: 'ToolError', code: 'SERVER_ERROR', message: 'No such order.', structuredContent: { status: 404 } },
      { code: 'INVALID_ARGUMENTS', server: 'shop', tool: 'add' },
      { code: 'TOOL_NOT_FOUND', message: expect.stringContaining('Did you mean "say-it"?') },
      { code: 'NOT_FOUND', message: expect.stringContaining('"shopp"') },
      { code: 'INVALID_ARGUMENTS' },
    ]);
  });

  it('finishes the calls that it did not await, and logs those that fail', async () => {
    const { code, puppet } = await setUp();
    const { value, logs } = await code.run(`
      [1, 2].forEach(async (a) => { await tools.shop.add({ a, b: 0 }); await tools.shop.fail(); });
      return 'done';`);
    expect([value, puppet.paramsOf('tools/call').length]).toEqual(['done', 4]);
    expect(logs).toEqual([
      ...Array(2).fill('A call failed after the program had returned: No such order.'),
      expect.stringContaining('had not awaited'),
    ]);
  });

  it('has nothing of the host, and nothing of an earlier program', async () => {
    const { valueOf, errorOf } = await setUp();
    await valueOf('globalThis.kept = 1; Object.prototype.spoilt = 1; JSON.parse = null');
    const kinds = 'process require fetch WebAssembly Buffer std os host kept spoilt'.split(' ');
    expect(await valueOf(`return [${kinds.map((name) => `typeof ${name}`).join()}]`)).toEqual(
      kinds.map(() => 'undefined'),
    );
    expect(await valueOf('return tools.shop.add.constructor("return typeof process")()')).toBe('undefined');
    expect((await errorOf('await import("node:fs")')).message).toMatch(/could not load module/);
    expect(await valueOf('return JSON.parse(\'{"__proto__":{"spoilt":1}}\')')).not.toHaveProperty('spoilt');
  });
});

describe('a failed program', () => {
  it('rejects with its line, its logs and its calls', async () => {
    const { errorOf } = await setUp();
    const error = await errorOf(`type Sum = {
        sum: number };
      for (const a of [1, 2]) await tools.shop.add({ a, b: 0 });
      console.log('so far');
      await Promise.all([tools.shop.hang(),
        tools.shop.fail({ secret: 'hunter2' })]);`);
    expect(error).toBeInstanceOf(ProgramError);
    expect(error).toMatchObject({ code: 'SERVER_ERROR', server: 'shop', line: 6, logs: ['so far'] });
    expect(error.calls[1]).toEqual({ server: 'shop', tool: 'add', args: { a: 2, b: 0 }, outcome: 'ok' });
    expect(error.message.split('\n')).toEqual([
      'The program failed at line 6: ToolError: No such order.',
      'These calls were made, and are not undone:',
      '- tools.shop.add: ok (2 calls)',
      '- tools.shop.hang: cancelled, but may have taken effect',
      '- tools.shop.fail: tool-error',
    ]);
  });

  it.each([
    ['const a = 1;\nconst b = ;', 2, /SyntaxError: Unexpected token\n/],
    ['let a;\r\n\r\nlet a;', 3, /SyntaxError: invalid redefinition/],
    ['if (1) {\nreturn 1;\n', 2, /SyntaxError/],
    ['const f = (x) =>\n  x.y.z;\nf({});', 2, /TypeError: cannot read property 'z' of undefined/],
    ['\nJSON.parse("{")', 2, /SyntaxError/],
    ['\nimport fs from "node:fs";', 2, /SyntaxError/],
    ['\n\nthrow new Error("mine")', 3, /Error: mine/],
    ['throw { why: 1 }', undefined, /\{"why":1\}/],
    ['throw null', undefined, /: null/],
    ['return { a: Promise.resolve() }', undefined, /Await it first/],
    ['const a = {}; a.a = a; return a', undefined, /circular/],
    ['await new Promise(() => {})', undefined, /nothing is left to settle/],
  ])('%j fails at line %j', async (program, line, message) => {
    const error = await (await setUp()).errorOf(program);
    expect(error).toMatchObject({ code: 'INVALID_ARGUMENTS', line, message: expect.stringMatching(message) });
  });

  it('runs no further once it has thrown', async () => {
    const { errorOf, valueOf, puppet } = await setUp();
    await errorOf('(async () => { for (let i = 0; i < 9; i++) await 0; tools.shop.add({ a: 1, b: 1 }); })(); throw 1');
    expect(await valueOf('return tools.shop["say-it"]({ words: "next" })')).toBe('next');
    expect(puppet.paramsOf('tools/call').map(({ name }) => name)).toEqual(['say-it']);
  });
});

describe('long integers', () => {
  it('stay exact through JSON, logs and the value', async () => {
    const { code } = await setUp();
    const result = await code.run(`
      const text = await tools.shop['say-it']({ words: '{"id":9007199254740993,"s":"9007199254740993","f":0.12345678901234567}' });
      const data = JSON.parse(text);
      console.log(data);
      return [data.id + 1n, data.s, data.f, JSON.stringify(data.id), 5n, 1e20];`);
    expect(result.value).toEqual([
      9007199254740994n,
      '9007199254740993',
      0.12345678901234566,
      '9007199254740993',
      5n,
      1e20,
    ]);
    expect(result.logs[0]).toContain('{"id":9007199254740993,');
  });

  it('are refused where a number would round them', async () => {
    const { errorOf, puppet } = await setUp();
    const literal = await errorOf('await tools.shop.add({ a: 1, b: 1 }); // 9007199254740993\nreturn 9007199254740993');
    expect(literal).toMatchObject({ line: 2, message: expect.stringContaining('End it with n') });
    const converted = await errorOf('\n\nawait tools.shop.add({ a: Number("9007199254740993"), b: 1 })');
    expect(converted).toMatchObject({ line: 3, message: expect.stringContaining('"a" may have been rounded') });
    expect(puppet.paramsOf('tools/call')).toEqual([]);
  });
});

describe('each call', () => {
  it('is confirmed and reported by the manager', async () => {
    const confirmation = { requestConfirmation: async ({ args }) => args.a === 1 };
    const { errorOf, manager, puppet } = await setUp({}, { confirmation });
    const events = collect(manager.calls$);
    const error = await errorOf('for (const a of [1, 2]) await tools.shop.add({ a, b: 0 })');
    expect(error).toMatchObject({ code: 'DENIED', cause: expect.any(PatchbayError) });
    expect(events.map(({ outcome }) => outcome)).toEqual(['ok', 'failed']);
    expect(puppet.paramsOf('tools/call')).toHaveLength(1);
  });

  it("gets the run's handlers and meta", async () => {
    const { valueOf, puppet } = await setUp({}, { onElicitation: () => ({ action: 'decline' }) });
    puppet.answers['tools/call'] = async ({ _meta }) =>
      text(`${_meta.trace} ${(await puppet.ask('elicitation/create', form('Sure?'))).result.action}`);
    const options = { meta: { trace: 't1' }, onElicitation: () => ({ action: 'accept', content: {} }) };
    expect(await valueOf('return tools.shop.reply()', options)).toBe('t1 accept');
  });

  it("runs in its own caller's async context, though threads are reused", async () => {
    const scope = new AsyncLocalStorage();
    const middleware = [async () => text(scope.getStore())];
    const { valueOf } = await setUp({}, { middleware });
    for (const user of ['one', 'two', 'three']) {
      expect(await scope.run(user, () => valueOf('return tools.shop.reply()'))).toBe(user);
    }
  });

  it("goes by the server's own name for a tool, and starts a lazy server", async () => {
    const { valueOf, manager } = await setUp();
    const other = await Puppet.start({ tools: ['add'], label: 'other' });
    onTestFinished(() => other.stop());
    await manager.connectServer('the other', other.config({ lazy: true }));
    expect(await valueOf('return tools["the other"].add()')).toBe('other:add');
  });
});

it('refuses bad options and a program that is no text', async () => {
  const { manager, errorOf } = await setUp();
  for (const options of [{ timeout: 0 }, { maxCalls: NaN }, { memoryBytes: 2 ** 40 }, { maxOutputChars: '5' }]) {
    expect(() => new CodeMode(manager, options)).toThrow(`"${Object.keys(options)[0]}"`);
  }
  expect(() => new CodeMode({})).toThrow('needs a ClientManager');
  expect(await errorOf(() => 1)).toMatchObject({ code: 'INVALID_ARGUMENTS' });
});
