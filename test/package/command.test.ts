import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { isRunning, officialServer, tempDir } from '../support/index.js';
import { INSTALL_SOURCES } from './sources.js';
import { run } from './support.js';

it.each(INSTALL_SOURCES)('installed from %s, does add, up, --save, completion and down', async (_, source) => {
  const [app, home] = [tempDir(), tempDir()];
  writeFileSync(join(app, 'package.json'), '{}');
  await run(app, 'npm', 'install', '--no-audit', '--no-fund', '--prefer-offline', await source());
  const env = { HOME: home, PATH: `${join(app, 'node_modules/.bin')}${delimiter}${process.env.PATH}` };
  const exec = (command, ...args) => execFileSync(command, args, { cwd: app, env, encoding: 'utf8', stdio: 'pipe' });
  const patchbay = (...args) => exec('patchbay', ...args);

  patchbay('add', 'everything', '--', process.execPath, officialServer('everything'));
  const { pid } = JSON.parse(patchbay('up', '--json'));
  onTestFinished(() => {
    if (isRunning(pid)) process.kill(pid);
  });
  // Only a server that has lasted can stop what the first call started.
  expect(patchbay('call', 'toggle-simulated-logging')).toMatch(/^Started/);
  expect(patchbay('call', 'toggle-simulated-logging')).toMatch(/^Stopped/);

  const saved = /^shots\/.*\.png$/m.exec(patchbay('call', 'get-tiny-image', '--save', 'shots'))[0];
  expect(readFileSync(join(app, saved)).toString('latin1', 1, 4)).toBe('PNG');

  const tab = `
    eval "$(patchbay completion bash)"
    COMP_LINE='patchbay call get-su' COMP_POINT=20 COMP_WORDS=(patchbay call get-su) COMP_CWORD=2
    read -r -a spec <<< "$(complete -p patchbay)"
    "\${spec[-2]}" patchbay get-su call
    echo "\${COMPREPLY[@]}"`;
  expect(exec('bash', '-c', tab).trim()).toBe('get-sum');

  patchbay('down');
  await expect.poll(() => isRunning(pid), { timeout: 15_000 }).toBe(false);
});
