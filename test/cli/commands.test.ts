import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { describe, expect, it, onTestFinished } from 'vitest';
import { browse, startProtectedServer } from '../oauth/provider.js';
import { fixture, nodeServer, officialServer, startHttpServer, unruly } from '../support/index.js';
import { desk, ON_TERMINAL, rowsOf, shop, spawnLog, user } from './support.js';

describe('servers', () => {
  it("gives each one's state, era and tool count, or the cause of its failure", async () => {
    const { run } = user({
      old: shop(),
      modern: shop({}, ['--stateless']),
      broken: unruly('exit-at-start'),
      off: { ...shop(), disabled: true },
      unset: { url: '${UNSET}' },
    });
    const { stdout, code } = await run(['servers']);
    expect(rowsOf(stdout)).toEqual([
      ['old', 'ready', 'handshake 2025-11-25', '6', ''],
      ['modern', 'ready', 'stateless 2026-07-28', '6', ''],
      ['broken', 'failed', '', '', expect.stringMatching(/code 3.*UNRULY_SETTING/)],
      ['off', 'disabled', '', '', ''],
      ['unset', 'failed', '', '', expect.stringContaining('"UNSET"')],
    ]);
    expect(code).toBe(0);
    expect(JSON.parse((await run(['servers', '--json', '-s', 'old'])).stdout)).toEqual([
      { name: 'old', state: 'ready', era: 'handshake', protocolVersion: '2025-11-25', tools: 6 },
    ]);
  });
});

describe('tools and search', () => {
  it('answer from the cache, until --refresh', async () => {
    const spawns = spawnLog();
    const { run } = user({ shop: shop(spawns.env) });
    expect(rowsOf((await run(['tools'])).stdout)[0]).toEqual(['order', 'shop', 'Places an order for a product.']);
    const [one, found] = await Promise.all([
      run(['tools', 'order']),
      run(['search', 'take', 'a', 'picture', '--json']),
    ]);
    expect(one.stdout).toContain('code\tstring\t(required)\tThe product code.\ncount\tinteger\t1\t\n');
    expect(one.stdout).toContain('tags\t[string]\t\t\nto\tobject\t\t\nto.zip\tstring\t\t\n');
    expect(JSON.parse(found.stdout)[0]).toMatchObject({ tool: { name: 'photo' }, score: expect.any(Number) });
    expect(spawns.pids()).toHaveLength(1);

    expect(JSON.parse((await run(['tools', '--refresh', '--json'])).stdout)).toHaveLength(6);
    expect(spawns.pids()).toHaveLength(2);
  });

  it("take a server's name for its tools, unless a tool has that name", async () => {
    const { run } = user({ label: unruly('ok'), shop: shop() });
    expect(rowsOf((await run(['tools', 'shop'])).stdout).map(([, server]) => server)).toEqual(Array(6).fill('shop'));
    expect((await run(['tools', 'label'])).stdout).toMatch(/^label \(on shop\)/);
  });

  it('search by meaning with --embeddings', async () => {
    const keys = new Set();
    const endpoint = createServer(async (request, response) => {
      keys.add(request.headers.authorization);
      const { input } = (await json(request)) as { input: string[] };
      const data = input.map((text, index) => ({ index, embedding: /picture|selfie/.test(text) ? [1, 0] : [0, 1] }));
      response.setHeader('content-type', 'application/json').end(JSON.stringify({ data }));
    });
    await once(endpoint.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void endpoint.close());
    const search = [
      'search',
      'selfie',
      '--embeddings',
      `http://127.0.0.1:${(endpoint.address() as { port: number }).port}/v1`,
    ];
    const { run } = user({ shop: shop() });
    const found = await run([...search, '--embedding-model', 'm'], { env: { PATCHBAY_EMBEDDINGS_API_KEY: 'the-key' } });
    expect([rowsOf(found.stdout)[0][1], [...keys]]).toEqual(['photo', ['Bearer the-key']]);
    expect(await run(search)).toMatchObject({ code: 2, stderr: expect.stringContaining('go together') });
  });

  it('warn once of a server that fails, and fail only if all do', async () => {
    const { run } = user({ broken: unruly('exit-at-start'), shop: shop() });
    const [some, all] = await Promise.all([run(['tools']), run(['tools', '-s', 'broken', '--json'])]);
    expect([some.code, rowsOf(some.stdout).length, some.stderr.match(/UNRULY_SETTING/g).length]).toEqual([0, 6, 1]);
    expect([all.code, all.stderr.match(/UNRULY_SETTING/g).length]).toEqual([1, 1]);
    expect(JSON.parse(all.stdout)).toMatchObject({ success: false, code: 'CONNECT_FAILED' });
  });
});

describe('call', () => {
  it('converts values by the schema, on top of --args', async () => {
    const words = ['code=007', 'count=007', 'gift=true', 'tags=a', 'tags=1', 'to.zip=01234'];
    const { stdout, code } = await user({ shop: shop() }).run([
      'call',
      'order',
      ...words,
      '--args',
      '{"code":"x","n":1}',
      '--allow-unknown',
    ]);
    expect(JSON.parse(stdout)).toEqual({
      code: '007',
      count: 7,
      gift: true,
      tags: ['a', '1'],
      to: { zip: '01234' },
      n: 1,
    });
    expect(code).toBe(0);
  });

  it('takes its arguments from stdin, and with --json prints the whole result', async () => {
    const { stdout } = await user({ shop: shop() }).run(['call', 'order', '--json'], {
      input: '\ufeff{"code":"é"}\r\n',
    });
    expect(JSON.parse(stdout)).toEqual({ content: [{ type: 'text', text: '{"code":"é"}' }] });
  });

  it.each([[[]], [['--stateless']]])('keeps long integers exact in both directions, with %j', async (serverArgs) => {
    const { stdout } = await user({ desk: desk({}, serverArgs) }).run([
      'call',
      'raw',
      'id=12345678901234567891',
      '--json',
    ]);
    expect(stdout).toMatch(/id\\":12345678901234567891\}.*"id": 9007199254740993\n/s);
  });

  it("runs a task to its result, and shows the task's status on a terminal", async () => {
    const { run } = user({ everything: nodeServer(officialServer('everything')) });
    const { stdout, stderr } = await run(['call', 'simulate-research-query', 'topic=otters'], { env: ON_TERMINAL });
    expect(stdout).toContain('Research Report: otters');
    expect(stderr).toMatch(/Calling simulate-research-query: [A-Z][a-z]+ing /);
  });

  it('says what a block is that it cannot print', async () => {
    expect((await user({ shop: shop() }).run(['call', 'photo'])).stdout).toBe('Here:\n[image/png, 3 bytes]\n');
  });

  it('starts only the server that it needs, and keeps a contested name with the earlier one', async () => {
    const [first, second] = [spawnLog(), spawnLog()];
    const { run } = user({
      first: shop({ ...first.env, LABEL: '1st' }),
      second: shop({ ...second.env, LABEL: '2nd' }),
    });
    const label = async (...args) => [(await run(['call', ...args])).stdout, first.pids().length, second.pids().length];
    expect(await label('label', '--server', 'second')).toEqual(['2nd\n', 0, 1]);
    expect(await label('label')).toEqual(['1st\n', 1, 1]);
    expect(await run(['call', 'second__label', '-c', 'mcp.json'], { input: '' })).toMatchObject({
      stdout: '2nd\n',
      stderr: '',
    });
    expect([first.pids().length, second.pids().length]).toEqual([1, 2]);
  });

  it('is not held up by a server that never answers', async () => {
    const { run } = user({ shop: shop(), silent: unruly('silent', { connectTimeout: 600_000 }) });
    expect(await run(['call', 'label'])).toMatchObject({ stdout: 'shop\n', code: 0 });
  });

  it.each([
    [['refuse'], /error: Out of stock\./],
    [['ordre'], /Did you mean "order"\?/],
    [['order', 'code=1', 'count=many'], /Wrong arguments.*count/],
  ])('exits 1 for %j, with nothing on stdout', async (args, message) => {
    const result = await user({ shop: shop() }).run(['call', ...args]);
    expect(result).toMatchObject({ code: 1, stdout: '', stderr: expect.stringMatching(message) });
  });

  it('gives up on a silent server after --timeout', async () => {
    const { url } = await startHttpServer(fixture('unruly-server.mjs'), ['silent', '--http']);
    const result = await user().run(['call', 'echo', '--url', url, '--timeout', '0.2']);
    expect(result).toMatchObject({ code: 1, stderr: expect.stringMatching(/timeout/i) });
  });
});

describe('resources and prompts', () => {
  it('lists resources with their templates, and reads one byte for byte', async () => {
    const { run } = user({ other: unruly('ok'), shop: shop() });
    const uris = rowsOf((await run(['resources'])).stdout).map(([uri]) => uri);
    expect(uris).toEqual(['shop://terms', 'shop://logo', 'shop://no-key/stock', 'shop://item/{code}']);
    const [terms, logo, item] = await Promise.all(
      [['shop://terms'], ['shop://logo'], ['shop://item/7', '--json']].map((args) => run(['read', ...args])),
    );
    expect(terms.stdout).toBe('No refunds');
    expect([...logo.bytes]).toEqual([0, 255, 10]);
    expect(JSON.parse(item.stdout)).toEqual({ contents: [{ uri: 'shop://item/7', text: '13 characters' }] });
  });

  it('lists prompts, and fills one in', async () => {
    const { run } = user({ shop: shop() });
    expect(rowsOf((await run(['prompts'])).stdout)).toEqual([['thanks', 'shop', 'buyer', 'Thanks a buyer.']]);
    const [given, missing] = await Promise.all([run(['prompt', 'thanks', 'buyer=007']), run(['prompt', 'thanks'])]);
    expect(given.stdout).toBe('Thank 007.\n');
    expect(missing).toMatchObject({ code: 1, stderr: expect.stringContaining('needs "buyer"') });
  });
});

it('login lets later commands in, until logout', async () => {
  const server = await startProtectedServer();
  const { run, start } = user({ docs: { url: server.url }, other: shop() });
  const call = () => run(['call', 'echo', 'text=in', '--server', 'docs']);
  const refused = { code: 1, stderr: expect.stringContaining('patchbay login docs') };

  const login = start(['login', 'docs', '--no-browser', '--json']);
  await expect.poll(login.stderr).toMatch(/http:\S+\n/);
  await browse({ url: /http:\S+/.exec(login.stderr())[0] });
  expect(JSON.parse((await login.ended).stdout)).toEqual({ success: true, server: 'docs', tools: 1 });
  expect(await call()).toMatchObject({ code: 0, stdout: 'in\n' });

  expect(await run(['logout', 'docs'])).toMatchObject({ code: 0, stdout: '' });
  expect(await call()).toMatchObject(refused);
  expect(server.auth.logins).toHaveLength(1);
});
