import assert from 'node:assert/strict';
import { closeSync, existsSync, openSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadConfig } from 'mcp-patchbay';
import { eventually, onWindows, save, server, userIn, withOtherDriveCase } from './support.mjs';

const url = 'https://example.com/mcp';
const named = (name) => ({ mcpServers: { [name]: server() } });
const namesIn = (path) => Object.keys(JSON.parse(readFileSync(path, 'utf8')).mcpServers);
/** libuv's `UV_FS_O_EXLOCK`, which shares the file with no other program. */
const EXCLUSIVE = 0x10000000;

onWindows('add and remove wait for a program that has the file open', async (context) => {
  const { cwd, run } = userIn(context, { old: { url } });
  const path = join(cwd, 'mcp.json');
  for (const [args, names] of [
    [
      ['add', 'new', url],
      ['old', 'new'],
    ],
    [['remove', 'old'], ['new']],
  ]) {
    const file = openSync(path, 'r');
    const ended = run(args);
    await eventually(() => readdirSync(cwd).some((name) => name.includes('-draft.')), 'The new text is ready.');
    setTimeout(() => closeSync(file), 500);
    assert.equal((await ended).code, 0);
    assert.deepEqual([namesIn(path), readdirSync(cwd)], [names, ['mcp.json']]);
  }
});

onWindows('a file that stays open is left as it was, and the error says why', async (context) => {
  const { cwd, run } = userIn(context, { old: { url } });
  const file = openSync(join(cwd, 'mcp.json'), 'r');
  context.defer(() => closeSync(file));
  assert.match((await run(['add', 'new', url])).stderr, /mcp\.json could not be replaced.*another program has it open/);
  assert.deepEqual([namesIn(join(cwd, 'mcp.json')), readdirSync(cwd)], [['old'], ['mcp.json']]);
});

onWindows('a config that another program has locked is read once it is free', async ({ folder }) => {
  const path = save(join(folder, 'mcp.json'), named('a'));
  const file = openSync(path, EXCLUSIVE);
  await assert.rejects(loadConfig(path), /is locked by another program/);
  setTimeout(() => closeSync(file), 500);
  assert.deepEqual(Object.keys((await loadConfig(path)).servers), ['a']);
});

onWindows("--from claude-desktop reads the MSIX package's file, which hides the usual one", async (context) => {
  const { env, json } = userIn(context);
  const names = async () => (await json(['servers', '--from', 'claude-desktop', '--json'])).map(({ name }) => name);
  const file = 'Claude/claude_desktop_config.json';
  const packaged = (family) => join(env.LOCALAPPDATA, 'Packages', family, 'LocalCache/Roaming', file);
  save(join(env.APPDATA, file), named('usual'));
  save(packaged('NotClaude_8wekyb3d8bbwe'), named('other'));
  assert.deepEqual(await names(), ['usual']);
  save(packaged('Claude_pzs8sxrjxfjjc'), named('packaged'));
  assert.deepEqual(await names(), ['packaged']);
});

onWindows('other hosts are found under %APPDATA% and %LOCALAPPDATA%', async (context) => {
  const { env, json } = userIn(context);
  const { command, args } = server();
  save(join(env.APPDATA, 'Code/User/mcp.json'), { servers: { vscode: server() } });
  save(join(env.APPDATA, 'Zed/settings.json'), { context_servers: { zed: server() } });
  save(join(env.LOCALAPPDATA, 'crush/crush.json'), { mcp: { crush: { type: 'stdio', ...server() } } });
  const goose = { type: 'stdio', enabled: true, cmd: command, args };
  save(join(env.APPDATA, 'Block/goose/config/config.yaml'), { extensions: { goose } });
  const hosts = ['vscode', 'zed', 'crush', 'goose'];
  const found = await json(['servers', '--json', ...hosts.flatMap((host) => ['--from', host])]);
  assert.deepEqual(
    found.map(({ name, state }) => [name, state]),
    hosts.map((host) => [host, 'ready']),
  );
});

onWindows(
  "Claude Code's project is found by a key with forward slashes and the other drive letter",
  async ({ folder }) => {
    const key = withOtherDriveCase(folder).replaceAll('\\', '/');
    const path = save(join(folder, '.claude.json'), { projects: { [folder]: { mcpServers: {} }, [key]: named('a') } });
    assert.deepEqual(Object.keys((await loadConfig(path, { workspace: folder })).servers), ['a']);
  },
);

onWindows('a folder is the same one with either drive letter', async (context) => {
  const { home, cwd, run, json } = userIn(context, { a: server() }, {});
  const other = { cwd: withOtherDriveCase(cwd) };
  assert.notEqual((await run(['call', 'info'], other)).code, 0);
  await run(['trust']);
  assert.equal((await run(['call', 'info'], other)).code, 0);

  // In the home folder, the user's own file is not a project's, and so needs no trust.
  save(join(home, '.cursor/mcp.json'), named('own'));
  assert.equal((await json(['servers', '--from', 'cursor', '--json'], { cwd: withOtherDriveCase(home) })).length, 1);
});

onWindows("a credential is saved only in the user's own folder", async (context) => {
  const { home, run } = userIn(context);
  const add = (path) => run(['add', 'a', url, '-H', 'Authorization: Bearer sk-0123456789abcdef', '--config', path]);
  const [shared, own] = [
    join(context.folder, 'shared', 'servers.json'),
    join(withOtherDriveCase(home), 'servers.json'),
  ];
  assert.match((await add(shared)).stderr, /looks like a credential.*your own user folder/s);
  assert.ok(!existsSync(shared));
  await add(own);
  assert.deepEqual(namesIn(own), ['a']);
});

onWindows('a lock has the same text for a path however Windows spells it', async (context) => {
  const { cwd, run } = userIn(context);
  const file = join(cwd, 'data', 'a.txt');
  const spellings = [file, withOtherDriveCase(file), file.replaceAll('\\', '/'), JSON.stringify(file).slice(1, -1)];
  const script = `process.env.DESCRIPTION = ${JSON.stringify(spellings.join(' '))}; await import(process.argv[2]);`;
  const args = [save(join(cwd, 'wrapper.mjs'), script), new URL('fixtures/server.mjs', import.meta.url).href];
  save(join(cwd, 'mcp.json'), { mcpServers: { a: { command: process.execPath, args } } });
  await run(['lock']);
  const expected = spellings.map(() => '⟦cwd⟧/data/a.txt').join(' ');
  assert.ok(readFileSync(join(cwd, 'patchbay.lock.json'), 'utf8').includes(`"${expected}"`));
  assert.equal((await run(['lock', '--check'], { cwd: withOtherDriveCase(cwd) })).code, 0);
});
