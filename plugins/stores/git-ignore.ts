import { appendFile, readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { unlessMissing } from './file-system.js';

const HASH = '[0-9a-f]'.repeat(40);
/** By subfolder. They match only the names that the store gives, since the user's own files may be beside those. */
const PATTERNS = new Map([
  ['records', `*_${HASH}`],
  ['metadata', `*_${HASH}`],
  ['locks', `*_${HASH}.*`],
  ['drafts', '????????-????-????-????-????????????.draft'],
]);
const HEADING = '# The state of mcp-patchbay, which may hold tokens.';

/**
 * Has git ignore what a store keeps in `folder`. If the folder holds other things too, as a project's does, its
 * `.gitignore` is the user's to make or change, so the rules go into the store's subfolders.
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
  return readFile(join(folder, '.gitignore'), 'utf8').catch(unlessMissing);
}

/** A new file ignores itself too. The user's keeps its rules, and stays visible to git. */
export async function ignoreInGit(folder: string, rules: readonly string[]): Promise<void> {
  const old = await ignoreFileOf(folder);
  const missing = rules.filter((rule) => !old?.split(/\r?\n/).includes(rule));
  if (missing.length === 0) return;
  const lines = old === undefined ? [HEADING, '/.gitignore', ...missing] : ['', HEADING, ...missing];
  await appendFile(join(folder, '.gitignore'), `${lines.join('\n')}\n`, { mode: 0o600 });
}
