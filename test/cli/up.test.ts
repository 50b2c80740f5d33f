import { once } from 'node:events';
import { chmodSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { isRunning, tempDir } from '../support/index.js';
import { cleaner, linkedInstall, rowsOf, shop, spawnLog, user } from './support.js';
import { isWindows, symlink, unixOnly } from '../support/platform.js';

const LABEL = ['call', 'label', 'note=x'];

/** A user whose one server is running under `up`. */
async function withShopUp(args = [], serverEnv = {}, upEnv = {}) {
  const spawns = spawnLog();
  const env = { PATCHBAY_STATE_DIR: tempDir(), ...upEnv };
  const server = shop({ ...spawns.env, ...serverEnv });
  const person = user({ shop: server });
  const run = (line, options = {}) => person.run(line, { ...options, env: { ...env, ...options.env } });
  const pid = await person.up(args, { env });
  await run(LABEL);
  const alive = () => spawns.pids().map(isRunning);
  const own = join(person.home, 'patchbay/up');
  const sockets = isWindows ? join(own, readdirSync(own)[0]) : join(env.PATCHBAY_STATE_DIR, 'up');
  return { ...person, run, env, pid, server, spawns, alive, sockets };
}

describe('up, status and down', () => {
  it('keep a server, show it, and leave nothing', async () => {
    const { run, pid, alive, sockets } = await withShopUp();
    const { stdout, stderr } = await run(['status']);
    expect(rowsOf(stdout)).toEqual([['shop', 'ready', '']]);
    expect(stderr).toContain(`process ${pid}`);
    expect(JSON.parse((await run(['down', '--json'])).stdout)).toEqual({ success: true, stopped: [pid] });
    expect(alive()).toEqual([false]);
    expect(readdirSync(sockets)).toEqual([]);
    await expect.poll(() => isRunning(pid)).toBe(false);

    expect(await run(['down'])).toMatchObject({ code: 0, stderr: expect.stringContaining('Nothing is up.') });
    expect((await run(['status', '--json'])).stdout).toBe('[]\n');
    await run(LABEL);
    expect(alive()).toEqual([false, false]);
  });

  it('make one daemon of several at once', async () => {
    const { run, up } = user({ shop: shop() });
    const pids = await Promise.all([up(), up(), up()]);
    expect(new Set(pids).size).toBe(1);
    expect(JSON.parse((await run(['up', '--json'])).stdout)).toMatchObject({ started: false, pid: pids[0] });
  });

  it('start nothing for a config that does not parse', async () => {
    const { cwd, run } = user();
    writeFileSync(join(cwd, 'mcp.json'), '{');
    expect(await run(['up'])).toMatchObject({ code: 2, stderr: expect.stringContaining('line 1') });
    expect((await run(['status', '--all', '--json'])).stdout).toBe('[]\n');
  });

  it('end only what belongs to the sources or the folder, unless told --all', async () => {
    const { cwd, run, save, up } = user({ shop: shop() });
    const folder = tempDir();
    save(join(folder, 'mcp.json'), { shop: shop() });
    const [here, named, elsewhere] = await Promise.all([up(), up(['--url', 'http://localhost:1']), up([], { folder })]);
    const stopped = async (...args) => JSON.parse((await run(['down', '--json', ...args])).stdout).stopped;
    expect(await stopped('--url', 'http://localhost:1')).toEqual([named]);
    rmSync(join(cwd, 'mcp.json'));
    expect(await stopped()).toEqual([here]);
    expect((await run(['status'])).stderr).toContain('Nothing is up here, but 1 is up for other sources.');
    expect(await stopped('--all')).toEqual([elsewhere]);
  });
});

describe('the daemon', () => {
  it('ends after its idle time, but not under a command', async () => {
    const spawns = spawnLog();
    const { run, up } = user({ shop: shop(spawns.env) });
    const pid = await up(['--idle', '4']);
    expect((await run(['call', 'hang', '--timeout', '6', '--json'])).stdout).toContain('"TIMEOUT"');
    expect(isRunning(pid)).toBe(true);
    await expect.poll(() => [pid, ...spawns.pids()].map(isRunning)).toEqual([false, false]);
  });

  it('ends when its socket is deleted', async () => {
    const { pid, alive, sockets } = await withShopUp();
    rmSync(sockets, { recursive: true });
    await expect.poll(() => [isRunning(pid), ...alive()]).toEqual([false, false]);
  });

  it.each(['call', 'up'])('leaves no child when it is killed, and %s cleans up after it', async (command) => {
    const { run, up, env, pid, alive, sockets } = await withShopUp();
    process.kill(pid, 'SIGKILL');
    await expect.poll(alive).toEqual([false]);
    if (command === 'up') await up([], { env });
    const { stdout, stderr } = await run(LABEL);
    expect([stdout, stderr.includes('was killed')]).toEqual(['shop\n', command === 'call']);
    expect(alive()).toEqual([false, command === 'up']);
    expect(readdirSync(sockets)).toHaveLength(command === 'up' ? 1 : 0);
  });

  it('is ended by a command of another version', async () => {
    const { run, pid, alive } = await withShopUp();
    const { chunks, command } = linkedInstall();
    for (const chunk of readdirSync(chunks).map((name) => join(chunks, name))) {
      writeFileSync(chunk, readFileSync(chunk, 'utf8').replace(/(name: "mcp-patchbay", version: ")/, '$19'));
    }
    const { stdout, stderr } = await run(LABEL, { command });
    expect(stdout).toBe('shop\n');
    expect(stderr).toContain('another version');
    await expect.poll(() => [isRunning(pid), ...alive()]).toEqual([false, false, false]);
  });

  it('follows the config file, and keeps a server through a mistake in it', async () => {
    const { cwd, save, run, server, spawns, alive } = await withShopUp();
    const file = join(cwd, 'mcp.json');
    writeFileSync(file, '{"mcpServers": {');
    expect((await run(LABEL)).code).toBe(2);
    save(file, { shop: 'mistake', other: shop() });
    await expect.poll(async () => (await run(['status'])).stdout).toContain('other');
    save(file, { shop: server });
    await run(LABEL);
    expect(alive()).toEqual([true]);

    save(file, { shop: shop({ ...spawns.env, LABEL: 'edited' }) });
    expect(await run(LABEL)).toMatchObject({ stdout: 'edited\n', stderr: expect.not.stringContaining('warning') });
    expect(alive()).toEqual([false, true]);
    save(file, {});
    await expect.poll(alive).toEqual([false, false]);
  });

  it('closes a connection that sends something other than JSON, and serves the next command', async () => {
    unixOnly('it connects to the socket');
    const { run, alive, sockets } = await withShopUp();
    const greet = async (greeting) => {
      const socket = connect(join(sockets, readdirSync(sockets)[0]));
      socket.write(`${JSON.stringify(greeting)}\n`);
      return { socket, status: JSON.parse((await once(socket, 'data'))[0]) };
    };
    const { build } = (await greet({ request: 'status' })).status;
    const { socket } = await greet({ request: 'use', build, settings: {} });
    socket.write('{"jsonrpc":\n');
    await once(socket, 'close');
    expect((await run(LABEL)).stdout).toBe('shop\n');
    expect(alive()).toEqual([true]);
  });

  it('outlives a result that is nested too deeply to pass on, and says that the call ran', async () => {
    const { run, up } = user({ deep: cleaner({ DEPTH: '100000' }).config });
    await up();
    const { code, stderr } = await run(['call', 'none']);
    expect([code, stderr]).toEqual([1, expect.stringContaining('error: The server answered, but')]);
    expect((await run(['status'])).stdout).toBe('deep\tready\t\n');
  });

  it('starts a server again after it has died', async () => {
    const { run, spawns, alive } = await withShopUp();
    process.kill(Number(spawns.pids()[0]), 'SIGKILL');
    await expect.poll(async () => (await run(['status'])).stdout).toContain('failed');
    expect((await run(LABEL)).stdout).toBe('shop\n');
    expect(alive()).toEqual([false, true]);
  });
});

describe('a command gets a server of its own', () => {
  it('and a warning, if a variable of its config differs', async () => {
    const { run, alive } = await withShopUp([], { LABEL: '${ACCOUNT}' }, { ACCOUNT: 'work' });
    const { stdout, stderr } = await run(LABEL, { env: { ACCOUNT: 'home' } });
    expect(stdout).toBe('home\n');
    expect(stderr).toContain('warning: The server "shop" has other variables');
    await expect.poll(alive).toEqual([true, false]);
    expect((await run(LABEL, { env: { UNUSED: '1' } })).stdout).toBe('work\n');
    expect(alive()).toEqual([true, false]);
  });

  it('if it would start in another folder', async () => {
    const { cwd, run, alive } = await withShopUp();
    const { stderr } = await run([...LABEL, '--config', join(cwd, 'mcp.json')], { folder: tempDir() });
    expect(stderr).toContain('another folder');
    await expect.poll(alive).toEqual([true, false]);
  });

  it('if it names another file, but not if it names the same from elsewhere', async () => {
    const spawns = spawnLog();
    const { cwd, run, save, up } = user();
    const folder = tempDir();
    for (const place of [cwd, folder]) save(join(place, '.mcp.json'), { shop: shop(spawns.env) });
    await up();
    await run([...LABEL, '--config', join(cwd, '.mcp.json')], { folder });
    await run(LABEL, { folder });
    expect(spawns.pids().map(isRunning)).toEqual([true, false]);
  });
});

describe('the socket', () => {
  it('is in a folder that only its user can open', async () => {
    unixOnly('file modes');
    const { sockets } = await withShopUp();
    const paths = [sockets, ...readdirSync(sockets).map((name) => join(sockets, name))];
    expect(paths.map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600]);
  });

  it('is not used once others can open that folder', async () => {
    unixOnly('file modes');
    const { run, sockets } = await withShopUp();
    chmodSync(sockets, 0o777);
    for (const line of [LABEL, ['up']]) {
      expect(await run(line)).toMatchObject({ code: 2, stderr: expect.stringContaining('only you can open') });
    }
  });

  it('is not made behind a symlink', async () => {
    unixOnly('a socket in the state folder');
    const PATCHBAY_STATE_DIR = tempDir();
    symlink(tempDir(), join(PATCHBAY_STATE_DIR, 'up'));
    const { code, stderr } = await user({ shop: shop() }).run(['up'], { env: { PATCHBAY_STATE_DIR } });
    expect([code, stderr.includes('only you can open')]).toEqual([2, true]);
  });

  it('is found under a state folder whose path is too long for one', async () => {
    unixOnly("the limit on a socket's path");
    const PATCHBAY_STATE_DIR = join(tempDir(), 'ü'.repeat(60));
    mkdirSync(PATCHBAY_STATE_DIR);
    const { run, pid, alive } = await withShopUp([], {}, { PATCHBAY_STATE_DIR });
    const [{ socket }] = JSON.parse((await run(['status', '--json'])).stdout);
    onTestFinished(() => rmSync(join(socket, '..'), { recursive: true }));
    await run(LABEL);
    expect(alive()).toEqual([true]);
    expect(JSON.parse((await run(['down', '--json'])).stdout).stopped).toEqual([pid]);
  });
});
