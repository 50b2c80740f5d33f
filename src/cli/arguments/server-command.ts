import { basename } from 'node:path';
import { tryOrNothing } from '../../contracts/errors.js';
import { splitCommand } from '../../support/process/command-line.js';
import { UsageError } from '../terminal/invocation.js';

interface ServerCommand {
  readonly command: string;
  readonly args: string[];
  /** Its leading `NAME=value` words. */
  readonly assignments: string[];
}

const ASSIGNMENT = /^[A-Za-z_]\w*=/;
const LAUNCHER = /^(npx|bunx?|pnpm|yarn|node|tsx|deno|uvx?|pipx|python[\d.]*|run|dlx|exec)(\.exe|\.cmd)?$/;

/** A single word is treated as a whole command line, and split as a shell would split it. */
export function parseServerCommand(given: readonly string[], example: string): ServerCommand {
  const words = given.length === 1 ? tryOrNothing(() => splitCommand(given[0]!)) : given;
  if (!words) throw new UsageError('The command has a quote that is not closed, or ends in a backslash.');
  const start = words.findIndex((word) => !ASSIGNMENT.test(word));
  const [command, ...args] = start < 0 ? [] : words.slice(start);
  if (!command) throw new UsageError(`Name the program to run, as in: ${example}`);
  return { command, args, assignments: words.slice(0, start) };
}

/** The package or script that a launcher runs, or else the program. */
export function nameOfCommand({ command, args }: ServerCommand): string {
  const target = [command, ...args].find((word) => !LAUNCHER.test(basename(word)) && !/^-(y|m|-yes)$/.test(word));
  // The word after an unknown option may be that option's value, and so may be a secret.
  const path = target === undefined || target.startsWith('-') ? command : target;
  const parts = path.split(/[\\/]/).map((part) => part.replace(/^@/, '').replace(/[@=?].*|\.\w+$/, ''));
  return parts.findLast((part) => !/^(mcp|index|main|dist|build|src|\.*)$/.test(part)) ?? 'server';
}
