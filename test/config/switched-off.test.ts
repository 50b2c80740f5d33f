import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { loadConfig, watchConfig } from 'mcp-patchbay';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { fixture, tempDir } from '../support/index.js';
import { machine, save, url } from './support.js';
import { isWindows, symlink, unixOnly } from '../support/platform.js';

const abc = { a: { url }, b: { url: 'https://b.test/mcp' }, c: { command: 'npx', args: ['-y', 'c'] } };
const three = { mcpServers: abc };

describe('Claude Code', () => {
  it.each([
    ['.claude/settings.local.json', { disabledMcpjsonServers: ['b'] }, 'ac'],
    ['.claude/settings.json', { disabledMcpjsonServers: ['b'], enableAllProjectMcpServers: true }, 'ac'],
    ['~/.claude/settings.json', { disabledMcpjsonServers: ['a', 'b'] }, 'c'],
    ['~/.claude/settings.json', { deniedMcpServers: [{ serverName: 'a' }] }, 'bc'],
    ['~/.claude/settings.json', { deniedMcpServers: [{ serverUrl: '*://B.test' }] }, 'ac'],
    ['~/.claude/settings.json', { deniedMcpServers: [{ serverCommand: ['npx', '-y', 'c'] }] }, 'ab'],
    ['~/.claude/settings.json', { deniedMcpServers: [{ serverCommand: ['npx', '-y'] }] }, 'abc'],
    ['~/.claude/settings.json', { allowedMcpServers: [] }, ''],
    [
      '~/.claude/settings.json',
      { allowedMcpServers: [{ serverName: 'c' }, { serverName: 'a' }, { serverUrl: 'https://b.test/*' }] },
      'bc',
    ],
    [
      '~/.claude/settings.json',
      { allowedMcpServers: [{ serverUrl: 'https://*/mcp' }, { serverUrl: 'https://*mcp' }] },
      'ab',
    ],
    ['~/.claude/settings.json', { permissions: { deny: ['mcp__a', 'mcp__b__*', 'mcp__c__drop', 'Bash(rm *)'] } }, 'c'],
    ['~/.claude/settings.json', { enabledMcpjsonServers: ['a'], enabledMcpServers: ['a'] }, 'abc'],
    ['~/.claude/settings.json', '\n', 'abc'],
  ])('%s with %j leaves "%s"', async (name, settings, left) => {
    const { write, running } = machine();
    write({ '.mcp.json': three, [name]: settings });
    expect(await running('.mcp.json')).toEqual(left.split(''));
  });

  it.each(['disabledMcpjsonServers', 'disabledMcpServers'])(
    'honours %s of this project alone, and says so',
    async (key) => {
      const { project, pathOf, write, load } = machine();
      write({
        '.mcp.json': three,
        '~/.claude.json': { projects: { [`${project}/`]: { [key]: ['b'] }, [tempDir()]: { [key]: ['a'] } } },
      });
      expect(await load('.mcp.json')).toEqual({
        servers: { a: abc.a, b: { ...abc.b, disabled: true }, c: { ...abc.c, cwd: project } },
        problems: [{ message: `${pathOf('.mcp.json')}: ${pathOf('~/.claude.json')} switches off "b".` }],
      });
    },
  );

  it('finds the project from a folder inside it, through a symlink and from a linked worktree', async () => {
    const { project, write } = machine();
    const [link, worktree] = [join(tempDir(), 'link'), tempDir()];
    write({
      '.git/HEAD': '',
      '.mcp.json': three,
      'inner/.mcp.json': three,
      '~/.claude.json': { projects: { [project]: { disabledMcpjsonServers: ['b'] } } },
    });
    symlink(project, link);
    save(join(worktree, '.git'), `gitdir: ${project}/.git/worktrees/one\n`);
    save(join(worktree, '.mcp.json'), three);
    for (const folder of [join(project, 'inner'), link, worktree]) {
      expect((await loadConfig(join(folder, '.mcp.json'))).servers.b.disabled).toBe(true);
    }
  });

  it("lets no project add to the user's allow list, or take back a rejection", async () => {
    const { write, running } = machine();
    write({
      '.mcp.json': { mcpServers: { ...abc, a: { url, disabled: false } } },
      '~/.claude/settings.json': {
        disabledMcpjsonServers: ['a'],
        allowedMcpServers: [{ serverName: 'a' }, { serverName: 'b' }],
      },
      '.claude/settings.local.json': {
        disabledMcpjsonServers: [],
        enabledMcpjsonServers: ['a'],
        allowedMcpServers: [{ serverName: 'c' }],
      },
    });
    expect(await running('.mcp.json')).toEqual(['b']);
  });

  it('hides the tools that are denied, and matches a URL once its variables are expanded', async () => {
    const { write, load } = machine();
    write({
      '.mcp.json': { mcpServers: { 'my.db': { url, excludeTools: ['x'] }, far: { url: '${FAR}' } } },
      '~/.claude/settings.json': {
        permissions: { deny: ['mcp__my_db__drop'] },
        deniedMcpServers: [{ serverUrl: 'https://far.test/*' }],
      },
    });
    expect((await load('.mcp.json', { env: { FAR: 'https://FAR.test.:443/mcp' } })).servers).toMatchObject({
      'my.db': { excludeTools: ['x', 'drop'] },
      far: { disabled: true },
    });
  });

  it('has no say over a file that it does not read, or that is read as another host', async () => {
    const { write, running } = machine();
    write({ '.mcp.json': three, 'mcp.json': three, '~/.claude/settings.json': { allowedMcpServers: [] } });
    expect([await running('mcp.json'), await running('.mcp.json', { host: 'copilot' })]).toEqual([
      ['a', 'b', 'c'],
      ['a', 'b', 'c'],
    ]);
  });

  it('uses no server while its settings do not parse', async () => {
    const { write, load } = machine();
    write({ '.mcp.json': three, '~/.claude/settings.json': '{ "disabledMcpjsonServers": ["b"' });
    await expect(load('.mcp.json')).rejects.toMatchObject({
      code: 'INVALID_CONFIG',
      message: expect.stringMatching(/settings\.json, line 1.*switch servers off/),
    });
  });

  it.each([
    ['.claude/settings.json', '{ "model": "opus" "theme": "dark" }', 'claude-code'],
    ['~/.claude.json', Buffer.alloc(100), 'claude-code'],
    ['~/.copilot/config.json', '{ "theme', 'copilot'],
  ])('needs a broken %s that names no server only if its host is named', async (name, text, host) => {
    const { write, load, running } = machine();
    write({ '.mcp.json': three, [name]: text, '.claude/settings.local.json': { disabledMcpServers: ['b'] } });
    expect(await running('.mcp.json')).toEqual(['a', 'c']);
    expect((await load('.mcp.json')).problems[0].message).toContain('No server is switched off by it');
    await expect(load('.mcp.json', { host })).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
  });

  it("loads .mcp.json whatever has become of an editor's files and of git's", async () => {
    const { pathOf, write, running } = machine();
    const user = '~/<apps>/Code/User';
    write({
      '.mcp.json': three,
      [`${user}/globalStorage/state.vscdb`]: 'junk',
      [`${user}/workspaceStorage`]: 'a file',
    });
    if (!isWindows) symlink('.git', pathOf('.git'));
    expect(await running('.mcp.json')).toEqual(['a', 'b', 'c']);
  });

  it('does not wait for settings that are a pipe', async () => {
    unixOnly('mkfifo');
    const { pathOf, write, running } = machine();
    write({ '.mcp.json': three });
    mkdirSync(pathOf('.claude'));
    execFileSync('mkfifo', [pathOf('.claude/settings.json')]);
    expect(await running('.mcp.json')).toEqual(['a', 'b', 'c']);
  });

  it('stops a followed server when it is rejected', async () => {
    const { pathOf, write } = machine();
    write({ '.mcp.json': three });
    const applyConfig = vi.fn();
    const watcher = await watchConfig(pathOf('.mcp.json'), { applyConfig }, { intervalMs: 10, onProblem: () => {} });
    onTestFinished(() => watcher.close());
    write({ '.claude/settings.local.json': { disabledMcpjsonServers: ['b'] } });
    await expect.poll(() => applyConfig.mock.lastCall[0].b.disabled).toBe(true);
  });
});

describe('Codex', () => {
  const table = (name, more = '') => `[mcp_servers.${name}]\nurl = "${url}"\n${more}\n`;
  const level = (path, trust) => `[projects.${JSON.stringify(path)}]\ntrust_level = "${trust}"\n`;

  it.each([
    ['it is untrusted', (project) => level(project, 'untrusted'), []],
    ['its level is misspelt', (project) => level(project, 'Untrusted'), []],
    ['the folder above is untrusted', (project) => level(dirname(project), 'untrusted'), []],
    [
      'it is trusted inside an untrusted folder',
      (project) => level(dirname(project), 'untrusted') + level(project, 'trusted'),
      ['a'],
    ],
    ['a folder with a shorter name is untrusted', (project) => level(project.slice(0, -1), 'untrusted'), ['a']],
  ])("decides on a project's servers if %s", async (_, users, left) => {
    const { project, write, running } = machine();
    write({
      '~/.codex/config.toml': users(project) + table('own'),
      '.codex/config.toml': level(project, 'trusted') + table('a', 'enabled = true'),
    });
    expect([await running('.codex/config.toml'), await running('~/.codex/config.toml')]).toEqual([left, ['own']]);
  });

  it("keeps the user's switch and tool lists until the project gives that very field", async () => {
    const { write, load } = machine();
    write({
      '~/.codex/config.toml':
        table('a', 'enabled = false') +
        table('b', 'enabled = false') +
        table('c', 'enabled_tools = ["x", "y"]\ndisabled_tools = ["y"]'),
      '.codex/config.toml': table('a') + table('b', 'enabled = true') + table('c'),
    });
    expect((await load('.codex/config.toml')).servers).toEqual({
      a: { url, disabled: true },
      b: { url },
      c: { url, includeTools: ['x', 'y'], excludeTools: ['y'] },
    });
  });
});

describe('Gemini CLI', () => {
  it.each([
    ['~/.gemini/mcp-server-enablement.json', () => ({ notes: { enabled: false }, a: { enabled: true } }), ['a']],
    ['~/.gemini/settings.json', () => ({ mcp: { excluded: ['NOTES'] } }), ['a']],
    ['~/.gemini/settings.json', () => ({ mcp: { exclude: ['Notes'] } }), ['a']],
    ['~/.gemini/settings.json', () => ({ mcp: { allowed: ['a'] } }), ['a']],
    ['~/system.json', () => ({ mcp: { excluded: ['a'] } }), ['Notes']],
    [
      '~/.gemini/trustedFolders.json',
      (project) => ({ [project]: 'DO_NOT_TRUST', [dirname(project)]: 'TRUST_FOLDER' }),
      [],
    ],
    ['~/.gemini/trustedFolders.json', (project) => ({ [dirname(project)]: 'DO_NOT_TRUST' }), []],
    [
      '~/.gemini/trustedFolders.json',
      (project) => ({ [dirname(project)]: 'DO_NOT_TRUST', [join(project, 'src')]: 'TRUST_PARENT' }),
      ['a', 'Notes'],
    ],
  ])("honours %s, whatever the project's own lists say (%#)", async (name, settings, left) => {
    const { project, pathOf, write, running } = machine();
    vi.stubEnv('GEMINI_CLI_SYSTEM_SETTINGS_PATH', pathOf('~/system.json'));
    const own = { mcp: { excluded: [], allowed: ['a', 'Notes'] }, security: { folderTrust: { enabled: false } } };
    write({
      '.gemini/settings.json': { ...own, mcpServers: { a: { url }, Notes: { url } } },
      [name]: settings(project),
    });
    expect(await running('.gemini/settings.json')).toEqual(left);
  });
});

it.each([
  '~/.copilot/settings.json',
  '~/.copilot/config.json',
  '.github/copilot/settings.json',
  '.github/copilot/settings.local.json',
])("Copilot CLI's %s switches a server off in each of its files", async (name) => {
  const { write, running } = machine();
  const configs = ['~/.copilot/mcp-config.json', '.github/mcp.json', '.mcp.json'];
  write({
    ...Object.fromEntries(configs.map((config) => [config, three])),
    [name]: '// Managed.\n{ "disabledMcpServers": ["b"] }',
  });
  for (const config of configs) expect(await running(config)).toEqual(['a', 'c']);
});

it("opencode's switches and tool rules hold across its files", async () => {
  const { write, load } = machine();
  const remote = { type: 'remote', url };
  write({
    '~/.config/opencode/opencode.json': {
      mcp: { a: { enabled: false }, b: { enabled: false } },
      tools: { c_drop: false },
    },
    'opencode.jsonc': { mcp: { a: remote, b: { ...remote, enabled: true }, c: remote } },
  });
  expect((await load('opencode.jsonc')).servers).toEqual({
    a: { url, disabled: true },
    b: { url },
    c: { url, excludeTools: ['drop'] },
  });
});

it.each([
  [{ context_servers: { a: { url, enabled: false } } }, ['b']],
  [{ disable_ai: true }, []],
])("Zed's user settings %j hold in a project", async (settings, left) => {
  unixOnly("Zed's folder");
  const { write, running } = machine();
  write({
    '~/.config/zed/settings.json': settings,
    '.zed/settings.json': { context_servers: { a: { url, enabled: true }, b: { url } } },
  });
  expect(await running('.zed/settings.json')).toEqual(left);
});

it("Continue's secrets are not awaited from a project's pipe", async () => {
  unixOnly('mkfifo');
  const { pathOf, write, load } = machine();
  write({
    '~/.continue/config.yaml': 'mcpServers:\n  - name: a\n    url: ${{ secrets.AT }}\n',
    '~/.continue/.env': `AT=${url}`,
  });
  execFileSync('mkfifo', [pathOf('.env')]);
  expect((await load('~/.continue/config.yaml')).servers).toEqual({ a: { url } });
});

describe('an editor', () => {
  const database = (name) => readFileSync(fixture(`editor-state/${name}`));
  const stateOf = (editor, project) => {
    const user = `~/<apps>/${editor}/User`;
    return {
      [`${user}/globalStorage/state.vscdb`]: database('user.vscdb'),
      [`${user}/workspaceStorage/0/workspace.json`]: { folder: 'vscode-remote://ssh-remote%2Bfar/app' },
      [`${user}/workspaceStorage/1/workspace.json`]: { folder: pathToFileURL(project).href },
      [`${user}/workspaceStorage/1/state.vscdb`]: database('folder.vscdb'),
      [`${user}/workspaceStorage/1/state.vscdb-wal`]: database('folder.vscdb-wal'),
    };
  };

  it.each([
    ['Code', '~/<apps>/Code/User/mcp.json', 'bc'],
    ['Code', '.vscode/mcp.json', 'ac'],
    ['Code', '.mcp.json', 'ab'],
    ['Cursor', '~/.cursor/mcp.json', 'c'],
    ['Cursor', '.cursor/mcp.json', 'ab'],
  ])('%s has toggles in its databases, which of %s leave "%s"', async (editor, name, left) => {
    const { project, write, running } = machine();
    write({ ...stateOf(editor, project), [name]: three });
    expect(await running(name)).toEqual(left.split(''));
  });

  it("keeps a folder's toggles to that folder", async () => {
    const { write, running } = machine();
    write({ ...stateOf('Code', tempDir()), '~/<apps>/Code/User/mcp.json': three });
    expect(await running('~/<apps>/Code/User/mcp.json')).toEqual(['c']);
  });

  it('gives the toggles or INVALID_CONFIG for a database that is cut off anywhere', async () => {
    const { write, running } = machine();
    const whole = database('user.vscdb');
    for (let length = 50; length < whole.length; length += 300) {
      write({
        '~/<apps>/Code/User/globalStorage/state.vscdb': whole.subarray(0, length),
        '~/<apps>/Code/User/mcp.json': three,
      });
      expect(await running('~/<apps>/Code/User/mcp.json').then(String, ({ code }) => code)).toMatch(
        /^(c|INVALID_CONFIG)$/,
      );
    }
  });

  it.each([
    [{ 'chat.mcp.access': 'none' }, ''],
    [{ 'chat.mcp.deniedServers': [{ serverName: 'a' }] }, 'bc'],
    [{ 'chat.mcp.allowedServers': [{ serverName: 'a' }, { serverUrl: 'https://b.test/*' }] }, 'ab'],
  ])('VS Code\'s settings %j leave "%s"', async (settings, left) => {
    const { write, running } = machine();
    write({ '~/<apps>/Code/User/settings.json': settings, '.vscode/mcp.json': { servers: abc } });
    expect(await running('.vscode/mcp.json')).toEqual(left.split(''));
  });

  it("Cursor's command line tool has a list for each project", async () => {
    const { project, write, running } = machine();
    const slug = project.replace(/[^a-z\d]+/gi, '-').replace(/^-/, '');
    write({ [`~/.cursor/projects/${slug}/mcp-disabled.json`]: ['b'], '.cursor/mcp.json': three });
    expect(await running('.cursor/mcp.json')).toEqual(['a', 'c']);
  });
});
