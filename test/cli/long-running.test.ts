import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createMcpClient } from 'mcp-patchbay';
import { describe, expect, it, onTestFinished } from 'vitest';
import { isRunning, nodeServer, recordingLogger, textOf, unruly } from '../support/index.js';
import { COMMAND, helper, shop, spawnLog, user } from './support.js';

function clientOf(config) {
  const client = createMcpClient(config, { logger: recordingLogger().logger });
  onTestFinished(() => client.disconnect());
  return client;
}

describe('watch', () => {
  it('prints the changes that a server announces', async () => {
    const spawns = spawnLog();
    const { stdout, stderr } = user({ shop: shop(spawns.env) }).start(['watch']);
    await expect.poll(stderr).toContain('Watching 6 tools');
    spawns.changeTools();
    await expect.poll(stdout).toBe('+\trefund\tshop\n-\tlabel\tshop\n~\torder\tshop\n');
  });

  it('follows the config file, outlives a half-saved one, and brings back a server that died', async () => {
    const spawns = spawnLog();
    const { cwd, save, start } = user({ shop: shop(spawns.env) });
    const { stdout, stderr } = start(['watch', '--json']);
    await expect.poll(stderr).toContain('Watching 6 tools');
    writeFileSync(join(cwd, 'mcp.json'), '{"mcpServers": {');
    await expect.poll(stderr).toContain('line 1, column');
    save(join(cwd, 'mcp.json'), { shop: shop(spawns.env), added: unruly('ok') });
    await expect.poll(stdout).toContain('\n');
    const added = ['echo', 'pid', 'count'].map((name) => ({ name }));
    expect(JSON.parse(stdout())).toMatchObject({ server: 'added', added, removed: [], updated: [] });

    expect(spawns.pids()).toHaveLength(1);
    process.kill(Number(spawns.pids()[0]), 'SIGKILL');
    await expect.poll(() => spawns.pids().map(isRunning)).toEqual([false, true]);
  });
});

describe('serve', () => {
  it('takes its token from PATCHBAY_TOKEN, and prints its URL while a server is still starting', async () => {
    const { start } = user({ shop: shop(), silent: unruly('silent', { connectTimeout: 600_000 }) });
    const { stdout } = start(['serve', '--http', '0', '--json'], { PATCHBAY_TOKEN: 'open-sesame' });
    await expect.poll(stdout).toContain('\n');
    const { url } = JSON.parse(stdout());
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/mcp$/);
    expect((await fetch(url, { method: 'POST' })).status).toBe(401);
    const client = clientOf({ url, headers: { Authorization: 'Bearer open-sesame' } });
    await expect.poll(async () => textOf(await client.callTool('label'))).toBe('shop');
  });

  it('tries again a server that was down at the start', async () => {
    const { cwd, save, start } = user();
    save(join(cwd, 'mcp.json'), { late: nodeServer(join(cwd, 'late.mjs')) });
    const { stdout, stderr } = start(['serve', '--http', '0', '--no-token']);
    await expect.poll(stderr).toContain('exited with code 1');
    await expect.poll(stdout).toContain('\n');
    copyFileSync(helper('shop-server.mjs'), join(cwd, 'late.mjs'));
    const client = clientOf({ url: stdout().trim() });
    await expect.poll(() => client.listTools()).toHaveLength(6);
  });

  it('does not start itself without end when its config lists it', async () => {
    const spawns = spawnLog();
    const { start } = user({ shop: shop(spawns.env), self: nodeServer(COMMAND, ['serve']) });
    const { child, stderr, ended } = start(['serve']);
    await expect.poll(stderr).toContain('lists the gateway that serves it');
    await expect.poll(spawns.pids).toHaveLength(1);
    child.stdin.end();
    expect(await ended).toMatchObject({ code: 0, stdout: '' });
    expect(spawns.pids().map(isRunning)).toEqual([false]);
  });
});
