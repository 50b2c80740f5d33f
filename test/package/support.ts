import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { projectRoot } from '../support/index.js';

export const manifest = JSON.parse(readFileSync(join(projectRoot, 'package.json'), 'utf8'));
export const subpaths = Object.keys(manifest.exports).filter((subpath) => subpath !== './package.json');
export const specifierOf = (subpath) => manifest.name + subpath.slice(1);

/** Gives a command's stdout. A failure shows it too, since that is where checkers report. */
export async function run(cwd, command, ...args) {
  try {
    return (await promisify(execFile)(command, args, { cwd, maxBuffer: Infinity })).stdout;
  } catch (error) {
    throw new Error(`${error.message}\n${error.stdout}`);
  }
}

/** The fenced blocks of one language in a page, each with the line at which it starts. */
export function samplesIn(page, language) {
  const markdown = readFileSync(join(projectRoot, page), 'utf8');
  return [...markdown.matchAll(new RegExp(`^( *)\`\`\`${language}\\n([^]*?)^\\1\`\`\``, 'gm'))].map((match) => ({
    code: match[2],
    line: markdown.slice(0, match.index).split('\n').length,
  }));
}
