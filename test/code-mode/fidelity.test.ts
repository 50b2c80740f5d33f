import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { anthropicTools } from 'mcp-patchbay/agents';
import { describe, expect, it, onTestFinished } from 'vitest';
import { nodeServer, officialServer, projectRoot, tempDir, textOf } from '../support/index.js';
import { collect } from '../support/manager.js';
import { text } from '../support/puppet.js';
import { setUp } from './support.js';

const runCode = (code, program) => code.getAllTools()[1].execute({ code: program });

describe('a value that JSON would change', () => {
  const LOST = [
    'new Date("soon")',
    '() => 1',
    'Symbol()',
    '/a/',
    'new Uint8Array(1)',
    'new Map([[1, 2]]).values()',
    'new Map([[{}, 1]])',
    'new Map([[1, 1], ["1", 2]])',
    'new WeakSet()',
    'new Number(NaN)',
  ];

  it('is refused as an argument', async () => {
    const { errorOf, valueOf, puppet } = await setUp();
    for (const value of [...LOST, 'NaN', '1 / 0', '-1 / 0', '[undefined]', '[1, , 2]', 'new Set([NaN])']) {
      const error = await errorOf(`\nawait tools.shop.reply({ older_than_days: ${value} })`);
      expect([value, error.line, error.message]).toEqual([value, 2, expect.stringContaining('JSON cannot carry')]);
    }
    expect(puppet.paramsOf('tools/call')).toEqual([]);
    await valueOf('await tools.shop["say-it"]({ left: undefined, none: null, at: new Date(0) })');
    expect(puppet.paramsOf('tools/call')[0].arguments).toEqual({ none: null, at: '1970-01-01T00:00:00.000Z' });
  });

  it('is kept or refused as the returned value, and named in a log', async () => {
    const { code, errorOf } = await setUp();
    const program = 'console.log([NaN, /a/, () => 1]); return { mean: 0 / 0, rest: [-1 / 0, undefined, null] }';
    expect((await code.run(program)).value).toEqual({ mean: NaN, rest: [-Infinity, undefined, null] });
    expect(textOf(await runCode(code, program))).toBe(
      '{"mean":NaN,"rest":[-Infinity,undefined,null]}\n\nLogs:\n[NaN,"/a/","[a function]"]',
    );
    for (const value of LOST) expect((await errorOf(`return [${value}]`)).message).toContain('JSON cannot carry');
  });
});

describe('a result that is nested 10,000 deep', () => {
  it('reaches the program, and its call counts as one that ran', async () => {
    const { manager, valueOf, errorOf } = await setUp();
    await manager.connectServer('deep', nodeServer(`${projectRoot}/test/agents/deep-server.mjs`));
    const events = collect(manager.calls$);
    const program = 'let at = await tools.deep.pay(), depth = 0; for (; at.a; at = at.a) depth++; return [depth, at];';
    expect(await valueOf(program)).toEqual([10_000, ['bottom', 1234567890123456789n]]);
    const { calls } = await errorOf('return tools.deep.pay()');
    expect([...calls, ...events].map(({ outcome }) => outcome)).toEqual(['ok', 'ok', 'ok']);
  });
});

describe('a rejection', () => {
  it('that nothing handles fails the run', async () => {
    const { errorOf } = await setUp();
    const fail = 'throw new Error("disk full")';
    for (const statement of [
      `[1].forEach(async (id) => { ${fail} })`,
      `[1].map(async id => { await tools.shop.add({ a: id, b: 1 }); ${fail} })`,
      `save(); async function save() { ${fail} }`,
      `(async function () { ${fail} })()`,
      `({ async save() { ${fail} } }).save()`,
      `({ async ['sa' + ['ve'][0]]() { ${fail} } }).save()`,
      `new (class { constructor() { this.#save() } async #save() { ${fail} } })()`,
      `(async (id = (() => { ${fail} })()) => id)()`,
      `tools.shop.add({ a: 1, b: 1 }).then(() => { ${fail} })`,
      `new Promise(() => { ${fail} }).finally(() => {})`,
      `Promise.all([Promise.reject(new Error("disk full"))])`,
      `await new Promise(async () => { ${fail} })`,
    ]) {
      const { line, message } = await errorOf(`\n${statement}; return 'all saved';`);
      expect([statement, line, message]).toEqual([statement, 2, expect.stringMatching(/unhandled.*disk full/)]);
    }
    const many = await errorOf('[1, 2, 3].forEach(async () => { throw 1 }); return "all saved"');
    expect(many.message).toContain('3 unhandled rejections');
    const call = await errorOf('tools.shop.fail(); await tools.shop.add({ a: 1, b: 1 }); await tools.shop.reply({})');
    expect(call).toMatchObject({ code: 'SERVER_ERROR', message: expect.stringContaining('No such order.') });
  });

  it('that is handled, however late, does not', async () => {
    const { valueOf } = await setUp();
    const program = `
      const fail = async () => { throw new Error('x') }
      const late = fail();
      await tools.shop.add({ a: 1, b: 1 });
      try { await late } catch {}
      fail().catch(() => {});
      await Promise.allSettled([fail(), tools.shop.fail()]);
      await Promise.any([fail(), 1]);
      await Promise.all([fail(), fail()]).then(null, () => {});
      try { await (async () => fail())() } catch {}
      try { for await (const _ of (async function* () { yield fail() })()); } catch {}
      class Mine extends Promise {}
      try { await Mine.reject(1) } catch {}
      return 'fine';`;
    expect(await valueOf(program)).toBe('fine');
  });

  it('is tracked with no change to what async functions do', async () => {
    const { valueOf } = await setUp();
    const program = `
      class Base { async name() { return 'base' } }
      class Child extends Base { id = 7; static async make() { return new this() } async name() { return await super.name() + this.id } }
      const async = (x) => x, curried = async a => async b => a + b
      const last = async () => {}
      [0].length
      const named = { async: 1, async async(a, { b } = { b: \`)\` })
        { return [arguments.length, a, b] }, get x() { return 2 }, async *items() { yield 3 } };
      return [await (await Child.make()).name(), async(1), await (await curried(1))(2), curried.name,
        await named.async(5), (await named.items().next()).value, \`\${await (async () => ({ a: 1 }))().then(({ a }) => a)}(\`];`;
    const AsyncFunction = (async () => {}).constructor;
    expect(await valueOf(program)).toEqual(await new AsyncFunction(program)());
  });
});

describe('locales and time zones', () => {
  const PROGRAM = `
    const at = new Date('2024-03-10T06:30:00Z'), old = new Date('1850-06-01T00:00:00Z'), moved = new Date(at);
    moved.setHours(2, 30);
    const attempt = (work) => { try { return work() } catch (error) { return error.name } };
    return [
      ['Zoe', 'émile', 'adam', 'Örjan'].sort((a, b) => a.localeCompare(b)),
      ['a10', 'a9', 'Ä1'].sort(new Intl.Collator('sv', { numeric: true }).compare),
      'i'.toLocaleUpperCase('tr'), (1234567.891).toLocaleString(), (-0).toLocaleString('de'), (10n ** 20n).toLocaleString('en-IN'),
      [1234.5, at, null].toLocaleString('de-DE'), new Float64Array([1234.5]).toLocaleString('de-DE'),
      at.toLocaleDateString('en-US', { month: 'long' }), at.toLocaleString('ja-JP', { timeZone: 'Asia/Tokyo' }), at.toLocaleTimeString(),
      String(at), at.toTimeString(), at.getHours(), at.getDay(), old.getTimezoneOffset(), old.getSeconds(), +moved,
      +new Date(2024, 10, 3, 1, 30), +new Date('2024-03-10T02:30'), Date.parse('March 5, 2024 10:00 PM'), String(new Date('soon')),
      Date.parse('2023-02-31'), Date.parse('2024-03-10T06:30:00.123Z'), Array.from({ length: 48 }, (_, hour) => new Date(+at + (hour - 24) * 18e5).getHours()),
      new Intl.NumberFormat('en-US', { style: 'currency', currency: 'EUR' }).format(3), Intl.DateTimeFormat().resolvedOptions().timeZone,
      new Intl.DateTimeFormat('fr', { dateStyle: 'full' }).formatToParts(at), new Intl.ListFormat('en').format(['a', 'b']),
      attempt(() => at.toLocaleDateString('no such')), attempt(() => new Intl.NumberFormat('en', { style: 'currency' })),
      at instanceof Date, at.constructor === Date, +new (class extends Date {})(2024, 0),
    ];`;
  const SCRIPT = `
    import { createClientManager } from 'mcp-patchbay';
    import { CodeMode } from 'mcp-patchbay/code-mode';
    const { value } = await new CodeMode(createClientManager()).run(process.argv[1]);
    console.log(JSON.stringify([value, new Function(process.argv[1])()]));`;

  it.each([
    ['America/New_York', 'en_US.UTF-8'],
    ['Asia/Kathmandu', 'de_DE.UTF-8'],
  ])("give Node's results in %s", async (TZ, LC_ALL) => {
    const options = { cwd: projectRoot, env: { ...process.env, TZ, LC_ALL } };
    const { stdout } = await promisify(execFile)(
      process.execPath,
      ['--input-type=module', '-e', SCRIPT, PROGRAM],
      options,
    );
    const [inEngine, inNode] = JSON.parse(stdout);
    expect(inEngine).toEqual(inNode);
    expect(inEngine).toContain('March');
  });
});

describe("a screenshot's image", () => {
  const IMAGE = {
    type: 'image',
    mimeType: 'image/png',
    data: 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==',
  };
  async function withScreenshots() {
    const { code, puppet } = await setUp({}, {}, ['shot']);
    puppet.answers['tools/call'] = ({ arguments: { page } }) => ({
      content: [...text(`Took "${page}".`).content, IMAGE],
    });
    return code;
  }

  it('reaches the model with the result that the program returns or logs', async () => {
    const code = await withScreenshots();
    for (const program of ['return shot', 'return { shot }', 'console.log(shot)']) {
      const input = { code: `const shot = await tools.shop.shot({ page: 1 }); ${program}` };
      const [{ content }] = await anthropicTools(code).run([{ type: 'tool_use', name: 'run_code', input }]);
      expect(content).toMatchObject([{ type: 'text' }, { type: 'image', source: { data: IMAGE.data } }]);
    }
  });

  it('reaches a host through serve --code', async () => {
    const home = tempDir();
    const config = join(home, 'servers.json');
    const everything = { command: process.execPath, args: [officialServer('everything')] };
    writeFileSync(config, JSON.stringify({ mcpServers: { everything } }));
    const args = [join(projectRoot, 'dist/src/cli/main.js'), 'serve', '--code', '--config', config];
    const client = new Client({ name: 'host', version: '1' });
    onTestFinished(() => client.close());
    await client.connect(
      new StdioClientTransport({ command: process.execPath, args, cwd: home, env: { HOME: home, USERPROFILE: home } }),
    );
    const code = 'return tools.everything["get-tiny-image"]()';
    const { content } = await client.callTool({ name: 'run_code', arguments: { code } });
    expect(content.map(({ type }) => type)).toEqual(['text', 'image']);
  });

  it('is otherwise named as left out', async () => {
    const code = await withScreenshots();
    const shots = (count) =>
      `const shots = []; for (let page = 0; page < ${count}; page++) shots.push(await tools.shop.shot({ page }));`;
    const last = await runCode(code, `${shots(3)} return shots[2]`);
    expect(last.content).toEqual([
      { type: 'text', text: expect.stringContaining('[Left out: 2 × image from tools.shop.shot. Return') },
      IMAGE,
    ]);
    const all = await code.run(`${shots(22)} return shots`);
    expect([all.media.length, all.logs]).toEqual([20, [expect.stringMatching(/2 × image.*over the limit/)]]);
    expect(textOf(await runCode(code, `${shots(1)} throw 1`))).toContain('Left out: 1 × image');
  });
});
