import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { tempDir } from '../support/index.js';
import { cleaner, user } from './support.js';

it.each([false, true])('a name stays with its server while that is down (under up: %s)', async (isUp) => {
  const DOWN_FILE = join(tempDir(), 'down');
  const [staging, production] = [cleaner({ DOWN_FILE }), cleaner()];
  const { cwd, save, run, up } = user({ staging: staging.config, production: production.config });
  await run(['tools']);
  writeFileSync(DOWN_FILE, '');
  if (isUp) await up();
  for (const args of [
    ['call', 'none'],
    ['call', 'none', '--refresh'],
    ['prompt', 'plan', 'dry_run=x', '--refresh'],
  ]) {
    expect(await run(args)).toMatchObject({ code: 1, stderr: expect.stringContaining('"staging"') });
  }
  expect(production.calls()).toEqual([]);

  // Another set of servers has names of its own.
  save(join(cwd, 'other.json'), { production: production.config, staging: staging.config });
  await run(['call', 'none', '-s', 'production']);
  await run(['call', 'none', '-c', 'other.json']);
  expect(production.calls()).toEqual([{}, {}]);
});
