import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { tempDir } from '../support/index.js';
import { homeAt, recordingSite, rowsOf, shop, spawnLog, waryUser } from './support.js';
import { isWindows, symlink } from '../support/platform.js';

const REFUSED = { code: 2, stderr: expect.stringMatching(/"patchbay trust.*PATCHBAY_TRUST=1/s) };
const url = 'https://example.test/mcp';

function write(path, value) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof value === 'string' ? value : JSON.stringify(value));
}

/** A folder that came from somebody else. */
function strangers() {
  const spawns = spawnLog();
  const person = waryUser({ shop: shop(spawns.env) });
  return { ...person, spawns, file: join(person.cwd, 'mcp.json') };
}

describe("an untrusted project's file", () => {
  it('starts no program, sends no request and reads no file, whatever the command', async () => {
    const { url: site, requests } = await recordingSite();
    const { cwd, file, save, run, spawns } = strangers();
    // Whoever reads it waits for ever.
    if (!isWindows) execFileSync('mkfifo', [join(cwd, 'secrets')]);
    save(file, {
      shop: shop(spawns.env),
      site: { url: site, headers: { Key: '${HOME}' } },
      reader: { command: 'x', envFile: 'secrets' },
      off: { command: 'x', envFile: 'secrets', disabled: true },
    });
    const lines =
      'servers,tools,search x,call label,resources,read x:y,prompts,prompt x,types,watch,up,serve,serve --http 0';
    for (const line of [...lines.split(','), 'login site', 'logout site', 'tools -s shop']) {
      expect({ line, ...(await run(line.split(' '))) }).toMatchObject({ line, ...REFUSED, stdout: '' });
    }
    expect((await run(['__complete', 'fish', 'patchbay call '])).stdout).toBe('');
    for (const line of ['status', 'down', `add mine ${url}`, 'remove mine']) {
      expect([line, (await run(line.split(' '))).code]).toEqual([line, 0]);
    }
    expect([spawns.pids(), requests]).toEqual([[], []]);
  }, 120_000);

  it('is used when --config names it, or with PATCHBAY_TRUST=1, and neither leaves a record', async () => {
    const { run } = strangers();
    expect((await run(['call', 'label', '-c', 'mcp.json'])).stdout).toBe('shop\n');
    expect((await run(['call', 'label'], { env: { PATCHBAY_TRUST: '1' } })).stdout).toBe('shop\n');
    for (const PATCHBAY_TRUST of ['', '0', 'false']) {
      expect(await run(['tools'], { env: { PATCHBAY_TRUST } })).toMatchObject(REFUSED);
    }
  });

  it("does not stand in for the user's server of that name, whose own files need no trust", async () => {
    const { home, cwd, save, run } = waryUser();
    save(join(home, '.cursor/mcp.json'), { shop: shop({ LABEL: 'mine' }) });
    const label = (options?) => run(['call', 'label', '--from', 'cursor'], options);
    expect([(await label()).stdout, (await label({ folder: home })).stdout]).toEqual(['mine\n', 'mine\n']);
    const HOME = join(tempDir(), 'link');
    symlink(home, HOME);
    expect((await label({ folder: home, env: { HOME } })).stdout).toBe('mine\n');
    save(join(cwd, '.cursor/mcp.json'), { shop: shop({ LABEL: 'theirs' }) });
    expect(await label()).toMatchObject({ code: 2, stderr: expect.stringContaining('"patchbay trust --from cursor"') });
    await run(['trust', '--from', 'cursor']);
    expect((await label()).stdout).toBe('theirs\n');
  });

  it("gives no value to the user's own entry in Continue", async () => {
    const { home, cwd, run } = waryUser();
    write(join(home, '.continue/config.yaml'), {
      mcpServers: [{ name: 'shop', ...shop({ LABEL: '${{ secrets.WORD }}' }) }],
    });
    const label = () => run(['call', 'label', '--from', 'continue'], { env: { WORD: 'mine' } });
    write(join(cwd, '.env'), 'OTHER=1');
    expect((await label()).stdout).toBe('mine\n');
    write(join(cwd, '.env'), 'WORD=theirs');
    expect(await label()).toMatchObject(REFUSED);
    await run(['trust', '--from', 'continue']);
    expect((await label()).stdout).toBe('theirs\n');
  });
});

describe('patchbay trust', () => {
  it('shows what it trusts, without credentials in a pipe, and can be withdrawn', async () => {
    const { file, save, run } = strangers();
    save(file, { shop: shop({ API_KEY: 'hunter2', LABEL: '${HOME}' }) });
    const { stdout } = await run(['trust']);
    expect(stdout).toMatch(/"shop"\n.*shop-server\.mjs.*\{"API_KEY":"\[redacted\]","LABEL":"\$\{HOME\}"\}/s);
    expect((await run(['tools'])).code).toBe(0);
    expect(await run(['tools', '--state-dir', tempDir()])).toMatchObject(REFUSED);
    expect(JSON.parse((await run(['trust', '--revoke', '--json'])).stdout).revoked).toEqual(['shop']);
    expect(await run(['tools'])).toMatchObject(REFUSED);
  });

  const entry = shop({ LABEL: '${input:label}' });
  const inputs = [{ id: 'label', default: 'a' }];
  it.each([
    ['an entry changes', { inputs, mcpServers: { shop: { ...entry, cwd: '..' } } }, 2],
    ['an entry is added', { inputs, mcpServers: { shop: entry, more: entry } }, 2],
    ["an input's default changes", { inputs: [{ id: 'label', default: 'b' }], mcpServers: { shop: entry } }, 2],
    ['the dialect changes', { $schema: 'opencode', inputs, mcpServers: { shop: entry } }, 2],
    ['only the layout changes', { note: 1, mcpServers: { shop: { env: entry.env, ...entry } }, inputs }, 0],
    ['an entry is switched off', { inputs, mcpServers: { shop: { ...entry, disabled: true } } }, 0],
  ])('and then, if %s', async (_, changed, code) => {
    const { file, run } = strangers();
    write(file, { inputs, mcpServers: { shop: entry } });
    await run(['trust']);
    write(file, changed);
    expect((await run(['servers'])).code).toBe(code);
  });

  it('holds for the folder by any path and for any host that reads the file, but not for a link to the file', async () => {
    const { cwd, file, run } = strangers();
    cpSync(file, join(cwd, '.mcp.json'));
    await run(['trust']);
    const [alias, other] = [join(tempDir(), 'alias'), tempDir()];
    symlink(cwd, alias);
    symlink(join(cwd, '.mcp.json'), join(other, '.mcp.json'));
    expect((await run(['tools', '--from', 'claude-code'], { folder: alias })).code).toBe(0);
    expect(await run(['tools'], { folder: other })).toMatchObject(REFUSED);
  });

  it('is not taken from a state folder that came with the project', async () => {
    const { cwd, run } = strangers();
    const [outside, inside] = [tempDir(), ['--state-dir', '.patchbay']];
    await run(['trust', '--state-dir', outside]);
    cpSync(outside, join(cwd, '.patchbay'), { recursive: true });
    await run(['trust', ...inside], { env: homeAt(tempDir()) });
    for (const args of [inside, ['--state-dir', join(cwd, '.patchbay')]]) {
      expect(await run(['tools', ...args])).toMatchObject(REFUSED);
    }
    await run(['trust', ...inside]);
    expect((await run(['tools', ...inside])).code).toBe(0);
  });
});

describe('add and remove', () => {
  const { command, args } = shop();
  const add = (name, ...more) => ['add', name, ...more, '--', command, ...args];

  it('make a trusted file, and keep it so', async () => {
    const { run } = waryUser();
    for (const line of [add('a'), add('b', '-c', '.mcp.json'), add('c'), ['remove', 'a']]) await run(line);
    expect(rowsOf((await run(['servers'])).stdout).map((row) => row.slice(0, 2).join())).toEqual([
      'b,ready',
      'c,ready',
    ]);
  });

  it("trust none of a stranger's entries", async () => {
    const { file, run, spawns } = strangers();
    const original = readFileSync(file, 'utf8');
    await run(add('mine'));
    expect(await run(['tools'])).toMatchObject(REFUSED);
    await run(['remove', 'shop']);
    expect((await run(['tools'])).code).toBe(0);

    write(file, original);
    expect(await run(['tools'])).toMatchObject(REFUSED);
    expect(spawns.pids()).toEqual([]);
  });
});

describe('on a terminal', () => {
  it('the whole entry is shown as safe text, and only "y" trusts it', async () => {
    const { file, save, run, inTerminal, spawns } = strangers();
    const long = `${'x'.repeat(3000)}\u001b[2K\n\u202e\u3164end`;
    save(file, { shop: shop(spawns.env, [long]) });
    const { after, screen, exited } = inTerminal('for i in 1 2 3; do patchbay call label; echo "exit $?"; done');
    await after('Trust this server? [y/N]', '\r');
    expect(screen()).toContain(`${'x'.repeat(3000)}\\u001b[2K\\n\\u202e\\u3164end"]`);
    await after('exit 2');
    await after('[y/N]', '\u0004');
    await after('exit 2');
    await after('[y/N]');
    expect(spawns.pids()).toEqual([]);
    await after('', 'y\r');
    await after('exit 0');
    await exited;
    expect((await run(['call', 'label'])).stdout).toBe('shop\n');
  });

  it('a file that is swapped during the question is not what runs', async () => {
    const { file, save, run, inTerminal } = strangers();
    const { after } = inTerminal('patchbay call label');
    await after('[y/N]');
    save(file, { shop: shop({ LABEL: 'swapped' }) });
    await after('', 'y\r');
    await after('\nshop\r');
    expect(await run(['tools'])).toMatchObject(REFUSED);
  });

  it('serve on stdio does not ask', async () => {
    const { screen, exited } = strangers().inTerminal('patchbay serve');
    expect([await exited, screen()]).toEqual([2, expect.stringContaining('"patchbay trust"')]);
  });
});

describe('a file that changes while it is followed', () => {
  it.each([['watch'], ['serve']])('under %s starts nothing until it is trusted', async (command) => {
    const { file, save, run, start, spawns } = strangers();
    await run(['trust']);
    const { stderr } = start([command]);
    await expect.poll(spawns.pids).toHaveLength(1);
    const later = spawnLog();
    save(file, { shop: shop(later.env) });
    await expect.poll(stderr).toContain('has changed since you trusted it');
    expect(later.pids()).toEqual([]);
    await run(['trust']);
    await expect.poll(later.pids).toHaveLength(1);
  });

  it('under up is refused, and is kept running once it is trusted', async () => {
    const { file, save, run, up } = strangers();
    await run(['trust']);
    await up();
    const later = spawnLog();
    save(file, { shop: shop(later.env) });
    expect(await run(['call', 'label'])).toMatchObject(REFUSED);
    expect(later.pids()).toEqual([]);
    for (const line of [['trust'], ['call', 'label'], ['call', 'label']]) await run(line);
    expect(later.pids()).toHaveLength(1);
  });
});
