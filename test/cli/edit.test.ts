import {
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { parse } from 'jsonc-parser';
import { describe, expect, it } from 'vitest';
import { withMember, withoutMember } from '../../src/config/json-edit.js';
import { helper, rowsOf, shop, user } from './support.js';
import { symlink, unixOnly } from '../support/platform.js';

const url = 'https://example.test/mcp';
const read = (...parts) => readFileSync(join(...parts), 'utf8');
const serversIn = (...parts) => JSON.parse(read(...parts)).mcpServers;

describe('add and remove', () => {
  it('make .mcp.json, whose server then runs, and keep a variable that is passed on out of it', async () => {
    const { cwd, run } = user();
    const { command, args } = shop();
    await run(['add', 'shop', '-e', 'LABEL', '-e', 'A=b', '--', command, ...args, '-c', 'x'], {
      env: { LABEL: 'first' },
    });
    await run(['add', 'docs', url, '-H', 'Authorization: Bearer ${TOKEN}']);
    expect(serversIn(cwd, '.mcp.json')).toEqual({
      shop: { command, args: [...args, '-c', 'x'], env: { LABEL: '${LABEL}', A: 'b' } },
      docs: { type: 'http', url, headers: { Authorization: 'Bearer ${TOKEN}' } },
    });
    expect((await run(['remove', 'docs'])).code).toBe(0);
    expect((await run(['call', 'label'], { env: { LABEL: 'later' } })).stdout).toBe('later\n');
    expect(readdirSync(cwd)).toEqual(['.mcp.json']);
  });

  it('keep every other byte of a file, its mode, and a symlink to it', async () => {
    unixOnly('file modes');
    const { cwd, run } = user();
    const lines = [
      '\ufeff// top',
      '{',
      '\t"servers": {',
      '\t\t"a": { "command": "x" } // why',
      '\t\t// end',
      '\t},',
      '\t"n": 1.10',
      '}',
      '',
    ];
    writeFileSync(join(cwd, 'real.json'), lines.join('\r\n'));
    chmodSync(join(cwd, 'real.json'), 0o640);
    symlink('real.json', join(cwd, 'mcp.json'));

    await run(['add', 'b', url]);
    const added = ['\t\t"b": {', '\t\t\t"type": "http",', `\t\t\t"url": "${url}"`, '\t\t}'];
    expect(read(cwd, 'real.json').split('\r\n')).toEqual(
      lines.toSpliced(3, 2, '\t\t"a": { "command": "x" }, // why', '\t\t// end', ...added),
    );
    await run(['remove', 'b']);
    expect(read(cwd, 'real.json')).toBe(lines.join('\r\n'));
    expect([lstatSync(join(cwd, 'mcp.json')).isSymbolicLink(), statSync(join(cwd, 'real.json')).mode & 0o777]).toEqual([
      true,
      0o640,
    ]);
  });

  it("write in the spelling of the file's host", async () => {
    const { cwd, run } = user();
    mkdirSync(join(cwd, '.vscode'));
    await Promise.all(
      ['opencode.json', '.vscode/mcp.json'].map((file) => run(['add', 'a', '-c', file, '-e', 'K', '--', 'x -y'])),
    );
    expect(JSON.parse(read(cwd, 'opencode.json'))).toEqual({
      mcp: { a: { type: 'local', command: ['x', '-y'], environment: { K: '{env:K}' } } },
    });
    expect(JSON.parse(read(cwd, '.vscode/mcp.json'))).toEqual({
      servers: { a: { command: 'x', args: ['-y'], env: { K: '${env:K}' } } },
    });
  });

  it('with --user, edit a private file that serves the folders that have none', async () => {
    unixOnly('file modes');
    const [first, second, third] = [user(), user(), user({ own: { command: 'x', disabled: true } })];
    const env = { HOME: first.home };
    symlink(helper('shop-server.mjs'), join(first.cwd, 'server.mjs'));
    const { file } = JSON.parse(
      (await first.run(['add', '--user', '--json', 'shop', '--', 'node', 'server.mjs'])).stdout,
    );
    expect([statSync(file).mode & 0o777, existsSync(join(first.cwd, '.mcp.json'))]).toEqual([0o600, false]);
    const results = await Promise.all([
      second.run(['servers'], { env }),
      third.run(['servers'], { env }),
      third.run(['servers', '--user'], { env }),
    ]);
    expect(results.map(({ stdout }) => rowsOf(stdout).map((row) => row.slice(0, 2).join()))).toEqual([
      ['shop,ready'],
      ['own,disabled'],
      ['shop,ready'],
    ]);
  });

  it('lose nothing when they run at once', async () => {
    const { cwd, run } = user();
    const names = ['a', 'b', 'c', 'd', 'e'];
    await Promise.all(names.map((name) => run(['add', name, url])));
    expect(Object.keys(serversIn(cwd, '.mcp.json')).sort()).toEqual(names);
  });

  const valid = '{"mcpServers": {"docs": {"command": "x"}}}';
  it.each([
    ['{"mcpServers": {oops}}', ['add', 'a', url], /line 1, column 17/],
    ['{"mcpServers": {}, "mcpServers": {}}', ['add', 'a', url], /given twice/],
    ['{"mcpServers": []}', ['add', 'a', url], /by hand/],
    [valid, ['add', 'docs', url], /already has/],
    [valid, ['add', 'a', 'python3', '-c', 'pass'], /-- before a command/],
    [valid, ['add', 'a', 'example.test/mcp'], /whole URL/],
    [valid, ['add', 'a', url, '-e', 'A=b'], /--header/],
    [valid, ['add', 'a', url, '-c', 'config.toml'], /Only a JSON file/],
    [valid, ['remove', 'dcos'], /Did you mean "docs"/],
  ])('leave %s alone for %j', async (text, args, message) => {
    const { cwd, run } = user();
    writeFileSync(join(cwd, '.mcp.json'), text);
    expect(await run(args)).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
    expect([read(cwd, '.mcp.json'), readdirSync(cwd)]).toEqual([text, ['.mcp.json']]);
  });
});

it('an edit of any layout changes one member, and keeps each comment', () => {
  const gap = fc.constantFrom('', ' ', '\n  ', '\r\n\t', ' /* a, } */ ', ' // b, {\n');
  const layout = fc.tuple(fc.nat(3), fc.boolean(), fc.infiniteStream(gap), fc.nat(2));
  const comments = (text) => text.match(/\/\*.*?\*\/|\/\/.*/g) ?? [];
  const valueOf = (text) => {
    const errors = [];
    const value = parse(text, errors, { allowTrailingComma: true });
    expect(errors).toEqual([]);
    return value.servers;
  };
  const keeps = fc.property(layout, ([count, hasTrailingComma, gaps, victim]) => {
    const next = () => gaps.next().value;
    const members = Array.from({ length: count }, (_, index) => `${next()}"s${index}": [${index}]${next()}`);
    const text = `{${next()}"servers": {${members.join(',')}${count && hasTrailingComma ? ',' : ''}${next()}}${next()}}`;
    const [added, removed] = [
      withMember(text, ['servers', 'new'], { a: 1 }),
      withoutMember(text, ['servers', `s${victim}`]),
    ];
    expect(Object.entries(valueOf(added))).toEqual([...Object.entries(valueOf(text)), ['new', { a: 1 }]]);
    expect(valueOf(removed)).toEqual({ ...valueOf(text), [`s${victim}`]: undefined });
    expect([comments(added), comments(removed)]).toEqual([comments(text), comments(text)]);
  });
  fc.assert(keeps, { seed: 1, numRuns: 500 });
});
