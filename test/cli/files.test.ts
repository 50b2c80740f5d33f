import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { desk, shop, user } from './support.js';
import { symlink } from '../support/platform.js';

describe('key@=path', () => {
  it("gives a text the whole file, and another type the file's value", async () => {
    const { cwd, run } = user({ shop: shop() });
    writeFileSync(join(cwd, 'code'), '\ufeff007 é\r\n');
    writeFileSync(join(cwd, 'to.json'), '{"zip": "1"}\n');
    const { stdout } = await run(['call', 'order', 'code@=code', 'to@=to.json', 'count@=-', 'tags=a@=b'], {
      input: '2\n',
    });
    expect(JSON.parse(stdout)).toEqual({ code: '007 é\r\n', to: { zip: '1' }, count: 2, tags: ['a@=b'] });
  });

  it.each([
    ['none', /"code": none does not exist/],
    ['latin1', /not UTF-8/],
  ])('refuses the file %s', async (path, message) => {
    const { cwd, run } = user({ shop: shop() });
    writeFileSync(join(cwd, 'latin1'), Buffer.from('é', 'latin1'));
    expect(await run(['call', 'order', `code@=${path}`])).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(message),
    });
  });
});

describe('--save', () => {
  const blob = (uri, mimeType?) => ({ type: 'resource', resource: { uri, mimeType, blob: 'AP8K' } });

  it("prints the paths, and lets no server's name leave the folder or replace a file", async () => {
    const { cwd, run } = user({ desk: desk() });
    mkdirSync(join(cwd, 'out'));
    writeFileSync(join(cwd, 'out/mine.txt'), 'mine');
    symlink('../escaped', join(cwd, 'out/link.txt'));
    const saved = [
      [{ type: 'image', mimeType: 'image/jpeg', data: 'AP8K' }, 'blocks.jpg'],
      [{ type: 'image', mimeType: 'image/jpeg', data: 'AP8K' }, 'blocks-2.jpg'],
      [{ type: 'audio', mimeType: 'audio/x-wav; rate=1', data: 'AP8K' }, 'blocks.wav'],
      [{ type: 'image', mimeType: 'image/../../x', data: 'AP8K' }, 'blocks.bin'],
      [blob('file:///a/mine.txt'), 'mine-2.txt'],
      [blob('file:///link.txt'), 'link-2.txt'],
      [blob('x://a/..%2F..%5Cup.pdf?v=1'), 'up.pdf'],
      [blob('x://a/.bashrc'), 'bashrc.bin'],
      [blob('x://a/..'), 'blocks-2.bin'],
      [blob('x://a/NUL', 'application/pdf'), '_NUL.pdf'],
      [blob(`x://a/-${'é'.repeat(300)}.png`), `${'é'.repeat(60)}.png`],
    ];
    const content = JSON.stringify(saved.map(([block]) => block));
    const { stdout } = await run(['call', 'blocks', `content=${content}`, '--save', 'out']);
    const paths = saved.map(([, name]) => `out/${name as string}`);
    expect(stdout).toBe(`${paths.join('\n')}\n`);
    for (const path of paths) expect([...readFileSync(join(cwd, path))]).toEqual([0, 255, 10]);
    expect([readFileSync(join(cwd, 'out/mine.txt'), 'utf8'), readdirSync(cwd)]).toEqual(['mine', ['mcp.json', 'out']]);
  });

  it('makes the folder, serves read too, and puts the path into JSON', async () => {
    const { run } = user({ shop: shop() });
    const [read, call] = await Promise.all(
      [
        ['read', 'shop://logo'],
        ['call', 'photo', '--json'],
      ].map((args) => run([...args, '--save', 'a/b'])),
    );
    expect(read.stdout).toBe(`${join('a/b/logo.png')}\n`);
    expect(JSON.parse(call.stdout).content[1]).toEqual({
      type: 'image',
      mimeType: 'image/png',
      savedTo: join('a/b/photo.png'),
    });
  });

  it('refuses a folder that cannot be made, before the call', async () => {
    const result = await user({ shop: shop() }).run(['call', 'photo', '--save', 'mcp.json']);
    expect(result).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining('--save needs a folder') });
  });
});

it('tools shows alternatives apart, with their defaults', async () => {
  const { stdout } = await user({ desk: desk() }).run(['tools', 'pay']);
  expect(stdout.replace(/\s+/g, ' ')).toContain(
    '{ card: string; /** @default 0 */ cvc?: integer; } | { iban: string; }',
  );
});
