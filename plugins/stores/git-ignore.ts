import { appendFile, readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { retryWhileBusy } from '../../src/plugin/index.js';
import { unlessMissing } from './file-system.js';

const HASH = '[0-9a-f]'.repeat(40);
/** Ignore patterns by subfolder. They match only the store's files, since the user's may be in the same folders. */
const PATTERNS = new Map([
  ['records', `*_${HASH}`],
  ['metadata', `*_${HASH}`],
  ['locks', `*_${HASH}.*`],
  ['drafts', '????????-????-????-????-????????????.draft'],
]);
const HEADING = '# The state of mcp-patchbay, which may hold tokens.';

/**
 * Makes git ignore the store's files in `folder`. If the folder has other content too, as a project's root does, its
 * `.gitignore` belongs to the user, so the rules go into the store's subfolders instead.
 */
export async function keepOutOfGit(folder: string): Promise<void> {
  const names = await readdir(folder);
  if (names.every((name) => PATTERNS.has(name)) || (await ignoreFileOf(folder))?.startsWith(HEADING)) {
    const rules = [...PATTERNS].map(([name, pattern]) => `/${name}/${pattern}`);
    return ignoreInGit(folder, rules);
  }
  for (const [name, pattern] of PATTERNS)
    if (names.includes(name)) await ignoreInGit(join(folder, name), [`/${pattern}`]);
}

function ignoreFileOf(folder: string): Promise<string | undefined> {
  return retryWhileBusy(() => readFile(join(folder, '.gitignore'), 'utf8'), ['EBUSY']).catch(unlessMissing);
}

/** Appends the missing rules. A `.gitignore` that this creates also ignores itself; an existing one stays tracked. */
export async function ignoreInGit(folder: string, rules: readonly string[]): Promise<void> {
  const old = await ignoreFileOf(folder);
  const missing = rules.filter((rule) => !old?.split(/\r?\n/).includes(rule));
  if (missing.length === 0) return;
  const lines = old === undefined ? [HEADING, '/.gitignore', ...missing] : ['', HEADING, ...missing];
  await retryWhileBusy(
    () => appendFile(join(folder, '.gitignore'), `${lines.join('\n')}\n`, { mode: 0o600 }),
    ['EBUSY'],
  );
}
