import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { tempDir } from '../support/index.js';
import { connected, SERVER } from './support.js';
import { isWindows, symlink } from '../support/platform.js';

afterEach(() => void vi.unstubAllEnvs());

const environmentOf = async (config = {}, options = {}) =>
  JSON.parse(await (await connected(config, options)).call('env'));

describe('in a desktop session', () => {
  const DESKTOP = {
    DISPLAY: ':1',
    XAUTHORITY: '/run/user/1000/xauth',
    WAYLAND_DISPLAY: 'wayland-0',
    XDG_RUNTIME_DIR: '/run/user/1000',
    DBUS_SESSION_BUS_ADDRESS: 'unix:path=/run/user/1000/bus',
    XDG_SESSION_TYPE: 'wayland',
    XDG_CURRENT_DESKTOP: 'GNOME',
  };
  const enter = () => Object.entries(DESKTOP).map(([name, value]) => vi.stubEnv(name, value));

  test('a child learns where the display is, and not where the keys are', async () => {
    enter();
    vi.stubEnv('SSH_AUTH_SOCK', '/run/user/1000/ssh');
    const env = await environmentOf();
    expect(env).toMatchObject(DESKTOP);
    expect(env.SSH_AUTH_SOCK).toBeUndefined();
  });

  test("a tenant's child learns only what its config says", async () => {
    enter();
    const env = await environmentOf({ env: { DISPLAY: ':99' } }, { tenant: 'ann' });
    expect(Object.keys(DESKTOP).flatMap((name) => env[name] ?? [])).toEqual([':99']);
  });
});

describe.skipIf(isWindows)('on Unix, a script whose interpreter is not on PATH', () => {
  /** The layout of nvm: `bin/npx` is a link to a script elsewhere, and `bin` has the interpreter. */
  function install(firstLine = '#!/usr/bin/env other-node') {
    const root = tempDir();
    const [npx, script, link] = ['bin/npx', 'lib/cli.cjs', 'links/npx'].map((path) => join(root, path));
    for (const file of [npx, script, link]) mkdirSync(dirname(file));
    writeFileSync(script, `${firstLine}\nimport(${JSON.stringify(pathToFileURL(SERVER))});`, { mode: 0o755 });
    symlink(process.execPath, join(root, 'bin/other-node'));
    symlink('../lib/cli.cjs', npx);
    symlink(npx, link);
    return root;
  }

  test.each([
    ['by its full path', undefined, (root) => ({ command: join(root, 'bin/npx') })],
    ['by a link to it', undefined, (root) => ({ command: join(root, 'links/npx') })],
    ['from its cwd', undefined, (root) => ({ command: 'bin/npx', cwd: root })],
    ['with options', '#!/usr/bin/env -S A=1 other-node --no-warnings', (root) => ({ command: join(root, 'bin/npx') })],
  ])('starts %s, with the interpreter beside it', async (_, firstLine, configIn) => {
    const root = install(firstLine);
    const { PATH } = await environmentOf({ ...configIn(root), args: [], env: { PATH: '/usr/bin:/bin' } });
    expect(PATH).toBe(`/usr/bin:/bin:${root}/bin`);
  });

  test('leaves a PATH as it is that has the interpreter', async () => {
    const PATH = join(install(), 'bin');
    const command = join(install(), 'bin/npx');
    expect(await environmentOf({ command, args: [], env: { PATH } })).toMatchObject({ PATH });
  });

  test.each(['#!/usr/bin/env absent-node', '#!/bin/sh\nexec absent-node'])('%j is told to mend PATH', async (start) => {
    const command = join(install(start), 'bin/npx');
    await expect(connected({ command, args: [] })).rejects.toThrow(/add that folder to PATH.*absent-node/s);
  });
});
