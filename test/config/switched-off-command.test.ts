import { join } from 'node:path';
import { expect, it } from 'vitest';
import { shop, spawnLog, user } from '../cli/support.js';
import { save } from './support.js';

const TRUSTING = { PATCHBAY_TRUST: '1' };

function table(name, { command, args, env }) {
  const variables = Object.entries(env).map(([key, value]) => `${key} = ${JSON.stringify(value)}`);
  return `[mcp_servers.${name}]\ncommand = ${JSON.stringify(command)}\nargs = ${JSON.stringify(args)}\nenv = { ${variables.join(', ')} }\n`;
}

it.each([[{}], [TRUSTING]])(
  "--from codex runs only the user's servers in an untrusted project, with %j",
  async (env) => {
    const { home, cwd, run } = user();
    const started = spawnLog();
    const projects = shop({ ...started.env, LABEL: 'project' });
    save(
      join(home, '.codex/config.toml'),
      `[projects.${JSON.stringify(cwd)}]\ntrust_level = "untrusted"\n${table('shop', shop({ LABEL: 'user' }))}`,
    );
    save(join(cwd, '.codex/config.toml'), table('shop', projects) + table('other', projects));

    const called = await run(['call', 'label', '--from', 'codex', '--args', '{}'], { env });
    expect(called).toMatchObject({
      code: 0,
      stdout: 'user\n',
      stderr: expect.stringContaining('switches off "shop", "other"'),
    });
    await run(['tools', '--from', 'codex'], { env });
    expect(started.pids()).toEqual([]);
  },
);

it.each([[['--from', 'claude-code']], [[]], [['--config', '.mcp.json']]])(
  'a server that Claude Code rejected does not run with %j',
  async (source) => {
    const { cwd, run } = user();
    const [rejected, accepted] = [spawnLog(), spawnLog()];
    save(join(cwd, '.mcp.json'), { mcpServers: { rejected: shop(rejected.env), accepted: shop(accepted.env) } });
    save(join(cwd, '.claude/settings.local.json'), { disabledMcpjsonServers: ['rejected'] });

    expect((await run(['tools', ...source], { env: TRUSTING })).code).toBe(0);
    expect((await run(['tools', '-s', 'rejected', ...source], { env: TRUSTING })).stdout).toBe('');
    expect([rejected.pids().length, accepted.pids().length]).toEqual([0, 1]);
  },
);

it("patchbay trust does not take back Claude Code's rejection, and the user's server of that name stands", async () => {
  const { home, cwd, run } = user();
  save(join(cwd, '.mcp.json'), { mcpServers: { shop: shop({ LABEL: 'project' }) } });
  expect((await run(['trust'])).code).toBe(0);
  save(join(home, '.claude.json'), {
    mcpServers: { shop: shop({ LABEL: 'user' }) },
    projects: { [cwd]: { disabledMcpjsonServers: ['shop'] } },
  });
  expect((await run(['call', 'label', '--from', 'claude-code', '--args', '{}'])).stdout).toBe('user\n');
});
