import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { watchConfig } from 'mcp-patchbay';
import { describe, expect, it, onTestFinished } from 'vitest';
import { isRunning, tempDir, textOf, unruly } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { symlink } from '../support/platform.js';

const write = (path, mcpServers) => writeFileSync(path, JSON.stringify({ mcpServers }));
const named = (command) => ({ a: { command } });

async function watch(path, manager?) {
  const [applied, problems] = [[], []];
  const watcher = await watchConfig(path, manager ?? { applyConfig: (servers) => applied.push(servers) }, {
    env: {},
    intervalMs: 15,
    onProblem: ({ message }) => problems.push(message),
  });
  onTestFinished(() => watcher.close());
  return { watcher, applied, problems, latest: () => applied.at(-1) };
}

function configWith(servers, name = 'mcp.json') {
  const path = join(tempDir(), name);
  write(path, servers);
  return path;
}

describe('watchConfig', () => {
  it('restarts, adds and removes only the servers that changed', async () => {
    const path = configWith({ same: unruly('ok'), changed: unruly('ok'), removed: unruly('ok') });
    const manager = testManager();
    await watch(path, manager);
    const pidOf = async (server) => textOf(await manager.executeTool('pid', {}, { server }));
    const before = { same: await pidOf('same'), changed: await pidOf('changed'), removed: await pidOf('removed') };

    write(path, { same: unruly('ok'), changed: unruly('banner'), added: unruly('ok') });
    await expect.poll(() => [...manager.getClients().keys()]).toEqual(['same', 'changed', 'added']);
    expect(await pidOf('same')).toBe(before.same);
    expect(await pidOf('changed')).not.toBe(before.changed);
    await expect.poll(() => isRunning(before.removed)).toBe(false);
  });

  it.each([
    ['half saved', (path) => writeFileSync(path, '{"mcpServers": {"a": {"comm'), /line 1, column/],
    ['emptied', (path) => writeFileSync(path, ''), /is empty/],
    ['without its section', (path) => writeFileSync(path, '{}'), /lists no servers/],
    ['deleted', (path) => rmSync(path), /does not exist/],
  ])('applies nothing from a file that is %s, and goes on', async (_, damage, problem) => {
    const path = configWith(named('first'));
    const { applied, problems } = await watch(path);
    damage(path);
    await expect.poll(() => problems.at(-1)).toMatch(problem);
    write(path, named('second'));
    await expect.poll(() => applied).toEqual([named('first'), named('second')]);
  });

  it('keeps the running config of an entry that has become bad, and applies the rest', async () => {
    const path = configWith(named('first'));
    const { latest, problems } = await watch(path);
    write(path, { a: { command: '${UNSET}' }, b: { command: 'new' } });
    await expect.poll(latest).toEqual({ ...named('first'), b: { command: 'new' } });
    write(path, { a: { command: '${UNSET}' } });
    await expect.poll(latest).toEqual(named('first'));
    expect(problems.filter((problem) => problem.includes('UNSET'))).toHaveLength(1);
    write(path, {});
    await expect.poll(latest).toEqual({});
  });

  it('follows one save by renaming after another', async () => {
    const path = configWith(named('0'));
    const { latest } = await watch(path);
    for (const command of ['1', '2', '3']) {
      write(`${path}.tmp`, named(command));
      renameSync(`${path}.tmp`, path);
      await expect.poll(latest).toEqual(named(command));
    }
  });

  it("follows a symlink's target, also when the link is pointed elsewhere", async () => {
    const [first, second, link] = [configWith(named('1')), configWith(named('3')), join(tempDir(), 'mcp.json')];
    symlink(first, link);
    const { latest } = await watch(link);
    write(first, named('2'));
    await expect.poll(latest).toEqual(named('2'));
    symlink(second, `${link}.tmp`);
    renameSync(`${link}.tmp`, link);
    await expect.poll(latest).toEqual(named('3'));
  });

  it('follows an envFile, also one that is missing at first', async () => {
    const envFile = join(tempDir(), '.env');
    const { latest } = await watch(configWith({ a: { command: 'x', envFile } }));
    for (const KEY of ['one', 'other']) {
      writeFileSync(envFile, `KEY=${KEY}`);
      await expect.poll(latest).toEqual({ a: { command: 'x', env: { KEY } } });
    }
  });

  it('goes on while an earlier change is still being applied, and after one has failed', async () => {
    const path = configWith(named('start'));
    const seen = [];
    const applyConfig = async ({ a }) => {
      seen.push(a.command);
      if (a.command === 'hangs') await new Promise(() => {});
      if (a.command === 'fails') throw new Error('It failed.');
    };
    const { problems } = await watch(path, { applyConfig });
    for (const command of ['hangs', 'fails', 'end']) {
      write(path, named(command));
      await expect.poll(() => seen.at(-1)).toBe(command);
    }
    expect(problems).toContain('It failed.');
  });

  it('applies nothing while the file is unchanged, or once it is closed', async () => {
    const path = configWith(named('first'));
    const { watcher, applied } = await watch(path);
    // Another watcher needs at least two polls for each change, so this one has had its turns by then.
    const otherPath = configWith(named('start'));
    const other = await watch(otherPath);
    const pollsPass = async (...commands) => {
      for (const command of commands) {
        write(otherPath, named(command));
        await expect.poll(other.latest).toEqual(named(command));
      }
    };
    await pollsPass('a', 'bb');
    watcher.close();
    write(path, named('second'));
    await pollsPass('ccc', 'dddd');
    expect(applied).toEqual([named('first')]);
  });

  it('rejects if the file is broken from the start', async () => {
    await expect(watch(join(tempDir(), 'none.json'))).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
  });
});
