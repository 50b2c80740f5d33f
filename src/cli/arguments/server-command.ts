import { existsSync, readdirSync, statSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { messageOf, tryOrNothing } from '../../contracts/errors.js';
import { platform } from '../../support/platform/index.js';
import { splitCommand } from '../../support/process/command-line.js';
import { withHome } from '../../support/process/paths.js';
import { UsageError } from '../terminal/invocation.js';

interface ServerCommand {
  readonly command: string;
  readonly args: string[];
  /** Its leading `NAME=value` words. */
  readonly assignments: string[];
}

const ASSIGNMENT = /^[A-Za-z_]\w*=/;
const LAUNCHER = /^(npx|bunx?|pnpm|yarn|node|tsx|deno|uvx?|pipx|py|python[\d.]*|run|dlx|exec)(\.exe|\.cmd)?$/i;

/** A single word is a whole command line, unless it is the path of a file. */
export function parseServerCommand(given: readonly string[], example: string): ServerCommand {
  const words = given.length === 1 ? wordsOf(given[0]!) : given;
  const start = words.findIndex((word) => !ASSIGNMENT.test(word));
  const [command, ...args] = start < 0 ? [] : words.slice(start);
  if (!command) throw new UsageError(`Name the program to run, as in: ${example}`);
  return { command, args, assignments: words.slice(0, start) };
}

function wordsOf(line: string): string[] {
  const isPath = /^\S*[\\/]/.test(line);
  if (isPath && tryOrNothing(() => statSync(withHome(line)).isFile())) return [line];
  let words: string[];
  try {
    words = splitCommand(line);
  } catch (error) {
    throw new UsageError(`The command ${messageOf(error)}.`);
  }
  if (isPath && line.startsWith(`${words[0]} `) && isCutAtSpace(withHome(words[0]!), words[1] ?? '')) {
    throw new UsageError(
      "The program's path has a space in it. Put the path in quotes of its own, inside the command.",
    );
  }
  return words;
}

/** Whether a path is only the start of a name, as `C:\Program` is when `Files\nodejs\node.exe` comes next. */
function isCutAtSpace(path: string, next: string): boolean {
  const start = platform.pathKey(`${basename(path)} ${next.split(/[\\/]/)[0]}`);
  const names = existsSync(path) ? [] : (tryOrNothing(() => readdirSync(dirname(path))) ?? []);
  return names.some((name) => platform.pathKey(name).startsWith(start));
}

/** The package or script that a launcher runs, or else the program. */
export function nameOfCommand({ command, args }: ServerCommand): string {
  const target = [command, ...args].find((word) => !LAUNCHER.test(basename(word)) && !/^-(y|m|-yes)$/.test(word));
  // The word after an unknown option may be that option's value, and so may be a secret.
  const path = target === undefined || target.startsWith('-') ? command : target;
  const parts = path.split(/[\\/]/).map((part) => part.replace(/^@/, '').replace(/[@=?].*|\.\w+$/, ''));
  return parts.findLast((part) => !/^(mcp|index|main|dist|build|src|\.*)$/.test(part)) ?? 'server';
}
