import { describe, expect, it } from 'vitest';
import { isRunning } from '../support/index.js';
import { helper, recordingSite, rowsOf, shop, spawnLog, user } from './support.js';

describe('an option that would have no effect', () => {
  it.each([
    ['up -s shop', /no use for the option --server/],
    ['up --timeout 5', /--timeout/],
    ['down --refresh', /--refresh/],
    ['down --all --user', /--all covers every source/],
    ['serve --refresh', /--refresh/],
    ['types --json', /tools --json/],
    ['remove shop -e A=b', /--env/],
    ['add a https://example.test --timeout 5', /--timeout/],
    ['run cat --refresh', /--refresh/],
    ['completion bash --json', /--json/],
    ['trust -s shop', /--server/],
    ['login shop -s other', /Name one server/],
    ['tools -H a:b', /--header is for --url/],
    ['tools -e A=b --url https://example.test', /--env is for --command or --script/],
    ['tools --input lable=x', /No server uses the --input "lable". Did you mean "label"/],
    ['tools --input label=x --input label=y', /given twice/],
  ])('makes "%s" a usage error', async (line, message) => {
    const spawns = spawnLog();
    const { run } = user({ shop: shop({ ...spawns.env, LABEL: '${input:label}' }) });
    expect(await run(line.split(' '))).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
    expect(spawns.pids()).toEqual([]);
  });

  it('is neither in the help nor completed, and is no error as a variable', async () => {
    const { home, run } = user();
    for (const args of [
      ['run', '--help'],
      ['__complete', 'fish', 'patchbay run --'],
    ]) {
      const { stdout } = await run(args);
      expect([stdout.includes('--timeout'), stdout.includes('--refresh')]).toEqual([true, false]);
    }
    expect((await run(['completion', 'bash'], { env: { PATCHBAY_STATE_DIR: home } })).code).toBe(0);
  });
});

describe('with several servers on the line', () => {
  const keysSeen = ({ requests }) => [...new Set(requests.map(({ authorization }) => authorization))];

  it('a header goes only to the URL before it', async () => {
    const [a, b, c] = await Promise.all([recordingSite(), recordingSite(), recordingSite()]);
    const [ofA, ofB] = ['Bearer key-of-a', 'Bearer key-of-b'];
    const line = ['--url', a.url, '-H', `Authorization: ${ofA}`, '--url', b.url, `--header=Authorization: ${ofB}`];
    await user().run(['tools', ...line, '--url', c.url]);
    expect([a, b, c].map(keysSeen)).toEqual([[ofA], [ofB], [undefined]]);
  });

  it.each(['-H a:1 --url A -H b:2 --url B', '--url A --url B -H a:1 -H b:2', '--url A -H a:1 -H A:2'])(
    '"%s" is refused',
    async (line) => {
      const { url, requests } = await recordingSite();
      const { code } = await user().run([
        'tools',
        ...line.split(' ').map((word) => (/^[AB]$/.test(word) ? url : word)),
      ]);
      expect([code, requests]).toEqual([2, []]);
    },
  );

  it('a variable goes only to the program before it, also under up', async () => {
    const { run, up } = user();
    const script = helper('shop-server.mjs');
    const line = ['--script', script, '-e', 'LABEL=first', '--command', `"${process.execPath}" "${script}"`];
    await up(line);
    const calls = await Promise.all(['label', 'shop-server-2__label'].map((tool) => run(['call', tool, ...line])));
    expect(calls.map(({ stdout, stderr }) => [stdout, stderr])).toEqual([
      ['first\n', ''],
      ['shop\n', ''],
    ]);
  });
});

it('down -s ends that server alone, and status -s shows it alone', async () => {
  const [a, b] = [spawnLog(), spawnLog()];
  const { run, up } = user({ a: shop(a.env), b: shop(b.env) });
  const pid = await up();
  await run(['servers']);
  expect(await run(['down', '-s', 'c'])).toMatchObject({ code: 2, stderr: expect.stringContaining('No server "c"') });
  expect((await run(['up', '--idle', '5'])).code).toBe(2);
  expect(JSON.parse((await run(['down', '-s', 'a', '--json'])).stdout)).toEqual({
    success: true,
    stopped: [],
    servers: ['a'],
  });
  expect([...a.pids(), ...b.pids(), pid].map(isRunning)).toEqual([false, true, true]);
  expect(rowsOf((await run(['status', '-s', 'a'])).stdout).map((row) => row.slice(0, 2))).toEqual([['a', 'idle']]);
  await run(['call', 'label', '-s', 'a']);
  expect([a.pids().length, b.pids().length]).toEqual([2, 1]);
});
