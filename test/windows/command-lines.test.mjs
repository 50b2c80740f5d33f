import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadConfig } from 'mcp-patchbay';
import { onWindows, SERVER, save, shim, userIn } from './support.mjs';

const raw = String.raw;
const load = (folder, command) => loadConfig(save(join(folder, 'servers.json'), { mcpServers: { s: { command } } }));

onWindows("a config's command line is split as a Windows program splits it", async ({ folder }) => {
  const line = [
    raw`--config "{\"a\":1}" C:\data\new "C:\My Files\a.txt" "C:\My Files\\" \\host\share`,
    raw`a\\\"b a\\\\"b c" "a""b" "" --dir="a b" C:\Users\O'Neil\x C:\last\ `,
  ].join(' ');
  const script = save(join(folder, 'args.cjs'), 'console.log(JSON.stringify(process.argv.slice(2)))');
  const options = { windowsVerbatimArguments: true, argv0: 'node', encoding: 'utf8' };
  const nodes = JSON.parse(spawnSync(process.execPath, [`"${script}" ${line}`], options).stdout);
  assert.equal(nodes[1], '{"a":1}');
  assert.deepEqual((await load(folder, `node s.js ${line}`)).servers.s.args, ['s.js', ...nodes]);
});

onWindows('single quotes group, and a quoted program may come first', async ({ folder }) => {
  const { s } = (await load(folder, raw`"C:\Program Files\a.exe" '{"a": 1}' --dir='C:\a b\'`)).servers;
  assert.deepEqual([s.command, ...s.args], [raw`C:\Program Files\a.exe`, '{"a": 1}', '--dir=C:\\a b\\']);
});

onWindows('a line whose quotes are in doubt is a problem', async ({ folder }) => {
  const lines = [
    ['node "a b', /quote that is not closed/],
    [raw`node "C:\a b\"`, /ends in a backslash/],
    [raw`node "C:\a\" "C:\b\"`, /ends in a backslash/],
  ];
  for (const [line, message] of lines) {
    const { servers, problems } = await load(folder, line);
    assert.deepEqual(servers, {});
    assert.match(problems[0].message, message);
  }
});

onWindows('--command is split in the same way', async (context) => {
  const line = raw`"${process.execPath}" "${SERVER}" "{\"a\":1}" C:\new`;
  assert.deepEqual((await userIn(context).json(['call', 'info', '--command', line])).args, ['{"a":1}', raw`C:\new`]);
});

onWindows('add saves a path with a space whole, or refuses it', async (context) => {
  const { cwd, run } = userIn(context);
  const program = shim(join(context.folder, 'Program Files', 'tool.cmd'));
  for (const line of [`${program} --flag`, program.replace('.cmd', '')]) {
    const { code, stderr } = await run(['add', 's', '--', line]);
    assert.deepEqual([code, existsSync(join(cwd, '.mcp.json'))], [2, false]);
    assert.match(stderr, /path has a space in it/);
  }
  await run(['add', 's', '--', program]);
  assert.deepEqual(JSON.parse(readFileSync(join(cwd, '.mcp.json'), 'utf8')).mcpServers.s, {
    command: program,
    args: [],
  });
});

onWindows('add names PowerShell if the -- has been dropped', async (context) => {
  const { cwd, run } = userIn(context);
  for (const words of ['npx -y @playwright/mcp', 'uvx some-server', 'python -c pass', 'uvx server --timeout 5']) {
    const { code, stderr } = await run(['add', 'browser', ...words.split(' ')]);
    assert.equal(code, 2);
    assert.match(stderr, /In PowerShell, quote the dashes: '--'/);
  }
  assert.ok(!existsSync(join(cwd, '.mcp.json')));
});
