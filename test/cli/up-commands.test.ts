import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, it } from 'vitest';
import { browse, startProtectedServer } from '../oauth/provider.js';
import { isRunning, linesOf, nodeServer, officialServer, tempDir, unruly } from '../support/index.js';
import { desk, helper, linkedInstall, ON_TERMINAL, shop, spawnLog, user } from './support.js';
import { unixOnly } from '../support/platform.js';

const everything = () => nodeServer(officialServer('everything'));
const KEY = { API_KEY: 'sk-live-0123456789' };

/** Runs the lines with a state folder of their own, and then again through `up` with another. */
async function bothWays(servers, lines) {
  const { run, up } = user(servers);
  const runAll = async (env) => {
    const results = {};
    for (const line of lines) {
      const { code, stdout, stderr } = await run(line.split(' '), { input: '', env });
      results[line] = { code, stdout, stderr };
    }
    return results;
  };
  const env = { PATCHBAY_STATE_DIR: tempDir() };
  await up([], { env });
  const [alone, throughUp] = await Promise.all([runAll({ PATCHBAY_STATE_DIR: tempDir() }), runAll(env)]);
  const [{ servers: kept }] = JSON.parse((await run(['status', '--json'], { env })).stdout);
  return { alone, throughUp, running: kept.filter(({ state }) => state === 'ready').map(({ name }) => name) };
}

describe('through up, output and exit code are the same as without', { timeout: 180_000 }, () => {
  it('for names, lists and results of both eras', async () => {
    const { alone, throughUp, running } = await bothWays(
      { first: shop(KEY), second: shop({ LABEL: 'two' }, ['--stateless']), desk: desk() },
      [
        'tools --json',
        'tools -s second',
        'call label -s second',
        'call second__label --json',
        'search order product --json',
        'servers --json',
        'resources',
        'read shop://logo',
        'prompts --json',
        'prompt thanks buyer=Ann',
        'types',
        'call capabilities',
        'call raw id=18446744073709551617 note=a\u2028b --json',
        'call blocks content:=[{"type":"novel","n":1e21}] --json',
      ],
    );
    expect(Object.values(alone).filter(({ code }) => code !== 0)).toEqual([]);
    expect(throughUp).toEqual(alone);
    expect(running).toEqual(['first', 'second', 'desk']);
  });

  it('for failures', async () => {
    const { alone, throughUp, running } = await bothWays(
      {
        shop: shop(KEY),
        dead: shop(KEY, ['--die']),
        wrong: { script: 'missing.js' },
        off: { ...shop(), disabled: true },
      },
      [
        'tools',
        'tools',
        'servers',
        'tools --refresh',
        'call label -s dead --json',
        'call ordr --json',
        'call order count=1 --json',
        'call refuse',
        'call hang --timeout 3 -s shop --json',
        'read nowhere://x --json',
        'prompt thanks',
        'search x --embeddings nonsense',
        'tools -s off',
      ],
    );
    expect(Object.values(alone).map(({ code }) => code)).toEqual([0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 2, 2]);
    expect(throughUp).toEqual(alone);
    expect(running).toEqual(['shop']);
  });
});

describe('commands through up', () => {
  it('share one process of each server, which starts on first use', async () => {
    const [used, unused] = [spawnLog(), spawnLog()];
    const { run, up } = user({ shop: shop(used.env), desk: desk(unused.env) });
    await run(['tools', '-s', 'desk']);
    await up();
    expect(used.pids()).toEqual([]);
    const calls = await Promise.all([1, 2, 3].map(() => run(['call', 'label', 'note=x'])));
    expect(calls.map(({ stdout }) => stdout)).toEqual(['shop\n', 'shop\n', 'shop\n']);
    await run(['servers', '-s', 'shop', '--timeout', '20']);
    await run(['tools', '--refresh', '-s', 'shop', '--config', './mcp.json']);
    expect(used.pids().map(isRunning)).toEqual([true]);
    expect(unused.pids().map(isRunning)).toEqual([false]);
  });

  it('give a contested name to the earlier server, though only the later one runs', async () => {
    const { run, up } = user({ first: shop({ LABEL: 'one' }), second: shop({ LABEL: 'two' }) });
    await up();
    await run(['servers', '-s', 'second']);
    expect((await run(['call', 'label', 'note=x', '-s', 'second'])).stdout).toBe('two\n');
    expect((await run(['call', 'label', 'note=x'])).stdout).toBe('one\n');
  });

  it('are not held up by an earlier server that never answers, nor are those without', async () => {
    const { run, up } = user({ silent: unruly('silent', { connectTimeout: 600_000 }), shop: shop() });
    const label = async () => (await run(['call', 'label', 'note=x'])).stdout;
    expect(await label()).toBe('shop\n');
    await up();
    expect([await label(), await label()]).toEqual(['shop\n', 'shop\n']);
  });

  it('load none of the heavy libraries', async () => {
    const { run, up } = user();
    const sources = ['--script', helper('shop-server.mjs')];
    const NODE_OPTIONS = `--import=${pathToFileURL(helper('list-imports.mjs')).href}`;
    const heavyImports = async () => {
      const IMPORTS_FILE = join(tempDir(), 'imports');
      const { stdout } = await run(['call', 'label', 'note=x', ...sources], { env: { NODE_OPTIONS, IMPORTS_FILE } });
      expect(stdout).toBe('shop\n');
      return linesOf(IMPORTS_FILE).filter((url) =>
        /\/(inversify|rxjs|winston|ajv|zod|@modelcontextprotocol)\//.test(url),
      );
    };
    expect(await heavyImports()).not.toEqual([]);
    await up(sources);
    expect(await heavyImports()).toEqual([]);
  });

  it('check arguments when the dependencies are behind a symlink', async () => {
    const { run, up } = user({ everything: everything() });
    const { command } = linkedInstall();
    await run(['tools']);
    await up([], { command });
    const { stderr } = await run(['call', 'simulate-research-query', 'ambiguous=false'], { command });
    expect(stderr).toContain("must have required property 'topic'");
  });

  it('follow a login and a logout', async () => {
    const { url } = await startProtectedServer();
    const { run, start, up } = user({ docs: { url } });
    const call = () => run(['call', 'echo', 'text=in']);
    const refused = { code: 1, stderr: expect.stringContaining('patchbay login docs') };
    await up();
    expect(await call()).toMatchObject(refused);
    const login = start(['login', '--no-browser']);
    await expect.poll(login.stderr).toMatch(/http:\S+\n/);
    await browse({ url: /http:\S+/.exec(login.stderr())[0] });
    await login.ended;
    expect(await call()).toMatchObject({ code: 0, stdout: 'in\n' });
    await run(['logout']);
    expect(await call()).toMatchObject(refused);
  });

  it("show a tool's progress", async () => {
    const { run, up } = user({ everything: everything() });
    await up();
    const { stderr } = await run(['call', 'trigger-long-running-operation', 'duration=2', 'steps=2'], {
      env: ON_TERMINAL,
    });
    expect(stderr).toContain('Calling trigger-long-running-operation: 50%');
  });

  it('leave the server running when they are interrupted, and say so when up ends under them', async () => {
    unixOnly('signals');
    const spawns = spawnLog();
    const { run, start, up } = user({ shop: shop(spawns.env) });
    await up();
    const [interrupted, cutOff] = [start(['call', 'hang']), start(['call', 'hang', '--json'])];
    await expect.poll(() => spawns.lines().slice(1)).toEqual(['hanging', 'hanging']);
    interrupted.child.kill('SIGINT');
    expect((await interrupted.ended).code).toBe(130);
    expect((await run(['call', 'label', 'note=x'])).stdout).toBe('shop\n');
    expect(spawns.pids()).toHaveLength(1);
    await run(['down']);
    const { code, stdout } = await cutOff.ended;
    expect([code, JSON.parse(stdout).code]).toEqual([1, 'OUTCOME_UNKNOWN']);
  });

  it('see the changes of the running server, and of the config file', async () => {
    const spawns = spawnLog();
    const { cwd, save, run, start, up } = user({ shop: shop(spawns.env) });
    await up();
    await run(['call', 'label', 'note=x']);
    const { stdout, stderr } = start(['watch']);
    await expect.poll(stderr).toContain('Watching 6 tools');
    spawns.changeTools();
    await expect.poll(stdout).toBe('+\trefund\tshop\n-\tlabel\tshop\n~\torder\tshop\n');
    expect((await run(['tools'])).stdout).toContain('Pays back.');
    save(join(cwd, 'mcp.json'), { added: unruly('ok') });
    await expect.poll(stdout).toContain('+\techo\tadded\n');
    expect(stdout()).toContain('-\trefund\tshop\n');
    await expect.poll(() => spawns.pids().map(isRunning)).toEqual([false]);
  });
});

describe('questions through up', () => {
  const request = { message: 'Name?', requestedSchema: { type: 'object', properties: { name: { type: 'string' } } } };

  it.each([[[]], [['--stateless']]])('reach a terminal and not a pipe, from one server, with %j', async (args) => {
    const spawns = spawnLog();
    const { cwd, inTerminal, run, up } = user({ desk: desk(spawns.env, args) });
    writeFileSync(join(cwd, 'request.json'), JSON.stringify(request));
    await up();
    const { after, exited, screen } = inTerminal('exec patchbay call ask request@=request.json');
    await after('"desk" asks: Name?');
    await after('name', 'Ann\r');
    await after('Send these answers?', '\r');
    expect(await exited).toBe(0);
    expect(screen()).toContain('{"action":"accept","content":{"name":"Ann"}}');
    const { stdout, stderr } = await run(['call', 'ask', 'request@=request.json']);
    expect(stdout + stderr).toMatch(/does not declare the required capability/);
    expect(spawns.pids()).toHaveLength(1);
  });

  it('end on the terminal when the server cancels them', async () => {
    const spawns = spawnLog();
    const { cwd, inTerminal, up } = user({ desk: desk(spawns.env) });
    writeFileSync(join(cwd, 'request.json'), JSON.stringify(request));
    await up();
    const { after, screen } = inTerminal('exec patchbay call ask request@=request.json');
    await after('"desk" asks: Name?');
    process.kill(Number(spawns.pids()[0]), 'SIGUSR2');
    await after('The server no longer waits for an answer.');
    expect(screen()).not.toContain('Send these answers?');
  });

  it('are declared as each command would, until the server has had a call', async () => {
    const { inTerminal, run, up } = user({ everything: everything() });
    await up();
    const tool = 'trigger-elicitation-request';
    expect((await run(['tools'])).stdout).not.toContain(tool);
    const terminal = inTerminal('exec patchbay tools');
    await terminal.exited;
    expect(terminal.screen()).toContain(tool);
    expect((await run(['tools'])).stdout).not.toContain(tool);
  });
});
