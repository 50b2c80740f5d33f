import { execFileSync } from 'node:child_process';
import { readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect, it } from 'vitest';
import { tempDir } from '../support/index.js';
import { helper, shop, waryUser } from './support.js';
import { unixOnly } from '../support/platform.js';

it("git stages nothing of a state folder in the project, and a profile's npx does not run there", async () => {
  unixOnly('the stand-in for npx is a shell script');
  const { home, cwd, run, up } = waryUser({ shop: shop() });
  const bin = tempDir();
  const npx = `#!/bin/sh\npwd -P > "$MEMORY_FILE_PATH"\nexec "${process.execPath}" "${helper('shop-server.mjs')}"\n`;
  writeFileSync(join(bin, 'npx'), npx, { mode: 0o755 });
  const env = { PATCHBAY_STATE_DIR: '.patchbay', PATH: bin + delimiter + process.env.PATH };
  await run(['trust'], { env });
  await up([], { env });
  for (const more of [[], ['--profile', 'memory']]) expect((await run(['tools', ...more], { env })).code).toBe(0);
  expect(readFileSync(join(cwd, '.patchbay/memory.jsonl'), 'utf8').trim()).toBe(realpathSync(home));

  const git = (...args) => execFileSync('git', args, { cwd, encoding: 'utf8', stdio: 'pipe' });
  git('init');
  git('add', '-A');
  expect(git('ls-files')).toBe('mcp.json\n');
});
