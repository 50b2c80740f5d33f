import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { fixture, linesOf, projectRoot, startHttpServer, tempDir } from '../support/index.js';
import { helper, rowsOf, shop, user } from './support.js';
import { unixOnly } from '../support/platform.js';

const namesIn = ({ stdout }) => rowsOf(stdout).map(([name]) => name);
const off = { command: 'never-started', disabled: true };

describe('where servers come from', () => {
  it('is .mcp.json before mcp.json, named on stderr', async () => {
    const { cwd, save, run } = user({ plain: off });
    save(join(cwd, '.mcp.json'), { dotted: off });
    const result = await run(['servers']);
    expect([namesIn(result), result.stderr]).toEqual([['dotted'], `Using ${join(cwd, '.mcp.json')}\n`]);
  });

  it("is a host's file in the home folder and then the project's", async () => {
    const { home, cwd, save, run } = user({ unused: off });
    save(join(home, '.cursor/mcp.json'), { global: off, both: shop() });
    save(join(cwd, '.cursor/mcp.json'), { both: off });
    const rows = rowsOf((await run(['servers', '--from', 'cursor'])).stdout);
    expect(rows.map(([name, state]) => `${name} ${state}`)).toEqual(['global disabled', 'both disabled']);
  });

  it("is the project's file alone, with no warning, if the host's own has only other settings", async () => {
    const { home, cwd, save, run } = user();
    writeFileSync(join(home, '.claude.json'), '{"theme": "dark"}');
    save(join(cwd, '.mcp.json'), { own: off });
    const result = await run(['servers', '--from', 'claude-code']);
    expect([namesIn(result), result.stderr]).toEqual([['own'], expect.not.stringContaining('warning')]);
  });

  it("is Claude Code's local scope, then its project's file, then the user's, less those it has switched off", async () => {
    const { home, cwd, save, run } = user();
    const from = (LABEL, ...names) => Object.fromEntries(names.map((name) => [name, shop({ LABEL })]));
    const projects = { [cwd]: { mcpServers: from('local', 'a'), disabledMcpjsonServers: ['refused'] } };
    writeFileSync(join(home, '.claude.json'), JSON.stringify({ mcpServers: from('user', 'a', 'b', 'bad'), projects }));
    save(join(cwd, '.mcp.json'), { ...from('project', 'a', 'b', 'refused'), bad: { url: '${UNSET}' } });
    const label = async (server) => (await run(['call', 'label', '-s', server, '--from', 'claude-code'])).stdout;
    expect(await Promise.all(['a', 'b', 'refused', 'bad'].map(label))).toEqual(['local\n', 'project\n', '', '']);
  });

  it.each([
    ['opencode', '.config/opencode/opencode.jsonc', 'opencode.json'],
    ['copilot', '.copilot/mcp-config.json', '.github/mcp.json'],
    ['mcporter', '.mcporter/mcporter.json', 'config/mcporter.json'],
    ['continue', '.continue/config.yaml', '.continue/mcpServers/db.yaml'],
  ])('is, for %s, %s and %s', async (host, users, projects) => {
    const { home, cwd, save, run } = user();
    save(join(home, users), { global: off });
    save(join(cwd, projects), { own: off });
    expect(namesIn(await run(['servers', '--from', host]))).toEqual(['global', 'own']);
  });

  it('is a --command, named after what it runs', async () => {
    const command = `LABEL='from here' "${process.execPath}" "${helper('shop-server.mjs')}"`;
    expect((await user().run(['call', 'shop-server__label', '--command', command])).stdout).toBe('from here\n');
  });

  it('is any mix of --config, --script and --url, with their inputs and variables', async () => {
    const { url } = await startHttpServer(fixture('fast-server.mjs'), ['--http', 'json']);
    const { cwd, save, run } = user();
    save(join(cwd, 'other.json'), { 'shop-server': shop({ LABEL: '${input:label}' }) });
    const sources = [
      '-c',
      'other.json',
      '--input',
      'label=typed',
      '--script',
      helper('shop-server.mjs'),
      '--script',
      `${helper('')}/./shop-server.mjs`,
      '-e',
      'LABEL=passed',
      '--url',
      url,
    ];
    expect(namesIn(await run(['servers', ...sources]))).toEqual(['shop-server', 'shop-server-2', '127.0.0.1']);
    const calls = ['label', 'shop-server-2__label'].map((tool) => run([...sources, 'call', tool]));
    expect((await Promise.all(calls)).map(({ stdout }) => stdout)).toEqual(['typed\n', 'passed\n']);
  });

  it('is a profile of official servers, at the versions that are tested', async () => {
    unixOnly('the stand-in for npx is a shell script');
    const bin = tempDir();
    // In place of a download, it runs the copy that is installed here.
    const npx = `#!/bin/sh\necho "$3" >> "${bin}/asked"\nname=\${3%@*}\nshift 3\nexec node "${projectRoot}/node_modules/$name/dist/index.js" "$@"\n`;
    writeFileSync(join(bin, 'npx'), npx, { mode: 0o755 });
    const { run } = user();
    const stateDir = join(tempDir(), 'state');
    const env = { PATH: `${bin}${delimiter}${process.env.PATH}` };
    const entities = 'entities={"name":"a","entityType":"b","observations":[]}';

    const listed = await run(['tools', '--profile', 'demo', '--profile', 'files'], { env });
    expect(namesIn(listed)).toEqual(expect.arrayContaining(['get-sum', 'read_graph', 'list_directory']));
    await run(['call', 'create_entities', entities, '--profile', 'memory', '--state-dir', stateDir], { env });
    expect(readFileSync(join(stateDir, 'memory.jsonl'), 'utf8')).toContain('"name":"a"');

    const installed = ['everything', 'filesystem', 'memory'].map((name) => {
      const manifest = join(projectRoot, `node_modules/@modelcontextprotocol/server-${name}/package.json`);
      return `@modelcontextprotocol/server-${name}@${JSON.parse(readFileSync(manifest, 'utf8')).version}`;
    });
    expect(new Set(linesOf(join(bin, 'asked')))).toEqual(new Set(installed));
  });
});

it("keeps its state in the user's folder or in --state-dir, and none in the project", async () => {
  const { home, cwd, run } = user({ shop: shop() });
  const stateDir = join(tempDir(), 'state');
  await run(['tools', '--state-dir', stateDir]);
  expect([existsSync(stateDir), readdirSync(home)]).toEqual([true, []]);
  await run(['tools']);
  expect(readdirSync(home, { recursive: true }).join()).toContain('patchbay');
  expect(readdirSync(cwd)).toEqual(['mcp.json']);
});

it('expands the ~ of a path that no shell has seen', async () => {
  const { home, cwd, save, run } = user();
  save(join(home, 'servers.json'), { shop: shop() });
  expect(namesIn(await run(['tools', '--config', '~/servers.json', '--state-dir', '~/state']))).toContain('order');
  expect([readdirSync(home).sort(), readdirSync(cwd)]).toEqual([['servers.json', 'state'], []]);
});

describe('bad usage', () => {
  it.each([
    [[], /Usage: patchbay/],
    [['tols'], /Did you mean tools/],
    [['call'], /missing required argument 'tool'/],
    [['tools', '--tokn=hunter2'], /unknown option '--tokn'\n/],
    [['tools', '--from', 'emacs'], /Choose one of claude-code/],
    [['tools'], /no \.mcp\.json or mcp\.json.*--profile demo/],
    [['tools', '--from', 'zed'], /Found no config of zed at/],
    [['tools', '--script', 'none.js'], /none\.js/],
    [['tools', '--url', 'example.test'], /--url must start with/],
    [['call', 'x', '--args', '{hunter2'], /^error: --args is not JSON[^{]*$/],
    [['call', 'x', '--path=a'], /unknown option '--path'\n.*key=value/],
    [['run', 'npx', '-y', 'server'], /unknown option '-y'\n.*in quotes or after --/],
    [['run', 'python3', '-c', 'pass'], /no use for the option --config.*in quotes or after --/],
    [['run', 'node "open'], /quote that is not closed/],
  ])('%j exits 2', async (args, message) => {
    expect(await user().run(args)).toMatchObject({ code: 2, stdout: '', stderr: expect.stringMatching(message) });
  });

  it('is also a config with no server to ask', async () => {
    const result = await user({ off }).run(['read', 'any://thing']);
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining('No server is configured and enabled') });
  });

  it('refuses arguments on stdin that are not UTF-8', async () => {
    const result = await user().run(['call', 'x', '--args', '-'], { input: Buffer.from('{"a":"é"}', 'latin1') });
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining('not UTF-8') });
  });

  it("gives a broken config's line and column, also as JSON", async () => {
    const { cwd, run } = user();
    writeFileSync(join(cwd, 'mcp.json'), '{\n  "mcpServers": {oops}\n}');
    const { code, stdout } = await run(['tools', '--json']);
    const error = expect.stringContaining('mcp.json, line 2, column 18');
    expect([code, JSON.parse(stdout)]).toEqual([2, { success: false, code: 'INVALID_CONFIG', error }]);
  });
});
