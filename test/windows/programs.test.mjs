import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { createClientManager } from 'mcp-patchbay';
import { infoOf, onWindows, SERVER, save, server, shim, userIn, withOtherDriveCase } from './support.mjs';

const NODE_FOLDER = dirname(process.execPath);
const trap = (path) => save(path, '@echo ran> "%~dp0ran.txt"\r\n');

onWindows("a bare name runs the program on the PATH, and not the working folder's", async ({ folder }) => {
  const [bin, cwd] = [join(folder, 'bin'), join(folder, 'clone')];
  shim(join(bin, 'tool.cmd'), 'real');
  save(join(bin, 'tool'), '#!/bin/sh\nexit 1\n');
  for (const name of ['tool.cmd', 'tool.bat', 'node.cmd', 'cmd.cmd']) trap(join(cwd, name));
  const env = { Path: `;"${bin}";;${NODE_FOLDER};` };
  for (const command of ['tool', 'TOOL.CMD']) assert.deepEqual((await infoOf({ command, cwd, env })).args, ['real']);
  const direct = await infoOf({ command: 'node', args: [SERVER], cwd, env });
  assert.equal(direct.env.NoDefaultCurrentDirectoryInExePath, '1');
  assert.ok(!existsSync(join(cwd, 'ran.txt')));
});

onWindows("a cloned repository's npx.cmd does not run, and npm's does", async (context) => {
  const { cwd, run } = userIn(context);
  trap(join(cwd, 'npx.cmd'));
  save(join(cwd, 'package.json'), {});
  shim(join(cwd, 'node_modules/.bin/local-server.cmd'));
  save(join(cwd, 'node_modules/.bin/local-server'), '');
  const { stdout, stderr } = await run([
    'call',
    'info',
    '--command',
    'npx --offline --no-update-notifier local-server x',
  ]);
  assert.match(stdout, /"args":\["x"\]/, stderr);
  assert.ok(!existsSync(join(cwd, 'ran.txt')));
});

onWindows('a program in the working folder needs a path, with or without its extension', async ({ folder: cwd }) => {
  shim(join(cwd, 'tool.cmd'), 'here');
  await assert.rejects(infoOf({ command: 'tool.cmd', cwd }), /not found.*put "\.\/" before its name/);
  for (const command of ['./tool', '.\\tool.cmd']) assert.deepEqual((await infoOf({ command, cwd })).args, ['here']);
});

onWindows('a command that is not installed is named as not found', async ({ folder }) => {
  for (const command of ['uvx', 'uvx.exe', 'uvx.cmd', join(folder, 'uvx')]) {
    await assert.rejects(infoOf({ command, env: { PATH: folder } }), /The command ".*uvx.*" was not found \(ENOENT\)/);
  }
  await assert.rejects(infoOf({ ...server(), cwd: join(folder, 'none') }), /working directory .* does not exist/);
  await assert.rejects(infoOf({ command: save(join(folder, 'notes.txt'), 'text') }), /is not an executable file/);
});

onWindows('arguments arrive unchanged, also through a batch file', async ({ folder }) => {
  const args = [
    ...['', ' ', 'a b', '{"a":"b c"}', '"', '""', 'a\\"b', 'C:\\a b\\', 'C:\\a\\', '\\\\host\\share', "it's", 'é 日本'],
    ...['%OS%', '100%', 'a%20b%20c', '%1', '!OS!', '^', 'a^b', 'a&b', 'a|b', '<a>', '(a)', 'a,b;c=d', '*', '/?'],
    '" & echo ran> ran.txt & "',
    'https://example.com/?a=1&b=%2F',
  ];
  const command = shim(join(folder, 'Tools (x86) & more', 'tool.cmd'));
  assert.deepEqual((await infoOf({ command, args, cwd: folder })).args, args);
  assert.deepEqual((await infoOf({ ...server(), args: [SERVER, ...args, 'a\nb'] })).args, [...args, 'a\nb']);
  assert.ok(!existsSync(join(folder, 'ran.txt')));
});

onWindows('what a batch file cannot be given is refused, and no argument is shown', async ({ folder }) => {
  const command = shim(join(folder, 'tool.cmd'));
  await assert.rejects(infoOf({ command, args: ['a\nb'] }), /batch file.*line break/);
  await assert.rejects(infoOf({ command, args: ['a'.repeat(9000)] }), /^(?!.*aaa).*at most 8191 characters/);
  await assert.rejects(infoOf({ command, cwd: `\\\\?\\${folder}` }), /"cwd" with a drive letter/);
});

onWindows('a server inherits where programs are installed, and no secret', async ({ defer }) => {
  process.env.HOST_SECRET = 'secret';
  defer(() => delete process.env.HOST_SECRET);
  const { env } = await infoOf(server({ Path: NODE_FOLDER, myName: 'x' }));
  const valuesOf = (name) =>
    Object.keys(env).flatMap((key) => (key.toUpperCase() === name.toUpperCase() ? env[key] : []));
  for (const name of ['ProgramFiles', 'ProgramFiles(x86)', 'ProgramW6432', 'SystemRoot']) {
    assert.deepEqual(valuesOf(name), [process.env[name]]);
  }
  assert.deepEqual([valuesOf('PATH'), valuesOf('HOST_SECRET'), env.myName], [[NODE_FOLDER], [], 'x']);
});

onWindows(
  "a .py script runs with an installed python, or else with py, and not with the Store's alias",
  async ({ folder }) => {
    const script = save(join(folder, 'weather.py'), '');
    const [launcher, store, installed] = ['py/py', 'Microsoft/WindowsApps/python', 'Python313/python'].map((name) =>
      dirname(shim(join(folder, `${name}.cmd`), name)),
    );
    const argsWith = async (...folders) => (await infoOf({ script, env: { PATH: folders.join(';') } })).args;
    assert.deepEqual(await argsWith(launcher), ['py/py', script]);
    assert.deepEqual(await argsWith(store, launcher), ['py/py', script]);
    assert.deepEqual(await argsWith(launcher, installed, store), ['Python313/python', script]);
  },
);

onWindows("a first line that names Unix's interpreter is followed", async ({ folder }) => {
  const path = save(join(folder, 'weather'), '#!/usr/bin/python3 -u\r\n');
  const env = { PATH: dirname(shim(join(folder, 'bin', 'py.cmd'))) };
  for (const config of [{ script: path }, { command: path }]) {
    assert.deepEqual((await infoOf({ ...config, env })).args, ['-u', path]);
  }
});

onWindows('a script that is not there yet is named after its file, and is one server', async ({ folder, defer }) => {
  const manager = createClientManager();
  defer(() => manager.close());
  const path = join(folder, 'weather.mjs');
  for (const spelling of [path, withOtherDriveCase(path), path.replaceAll('\\', '/')]) manager.registerOnly(spelling);
  assert.deepEqual(
    manager.servers().map(({ name }) => name),
    ['weather'],
  );
});
