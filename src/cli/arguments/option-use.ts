import type { Command, Option } from 'commander';
import { type CommonOptions, QUOTE_THE_COMMAND, UsageError } from '../terminal/invocation.js';

type Name = keyof CommonOptions;

const PLACES: Name[] = ['config', 'user', 'from', 'command', 'script', 'url', 'profile'];
const SOURCES: Name[] = [...PLACES, 'env', 'header', 'input', 'stateDir'];
const CONNECTING: Name[] = [...SOURCES, 'server', 'timeout'];
const LISTING: Name[] = [...CONNECTING, 'refresh', 'json'];
const EDITING: Name[] = ['config', 'user', 'stateDir', 'json'];

/** The shared options that each command honours. One that is not here honours none. */
const HONOURED: Record<string, readonly Name[]> = {
  servers: LISTING,
  tools: LISTING,
  search: LISTING,
  call: LISTING,
  resources: LISTING,
  read: LISTING,
  prompts: LISTING,
  prompt: LISTING,
  types: [...CONNECTING, 'refresh'],
  watch: [...CONNECTING, 'json'],
  serve: [...CONNECTING, 'json'],
  login: [...CONNECTING, 'json'],
  logout: [...SOURCES, 'server', 'json'],
  up: [...SOURCES, 'json'],
  status: [...SOURCES, 'server', 'json'],
  down: [...SOURCES, 'server', 'json'],
  trust: ['from', 'stateDir', 'json'],
  add: [...EDITING, 'env', 'header'],
  remove: EDITING,
  run: ['env', 'timeout', 'json'],
  __complete: LISTING,
};

/** Among the sources, these have an effect only beside one of the others. */
const NEEDS: Partial<Record<Name, readonly Name[]>> = { env: ['command', 'script'], header: ['url'] };

const ADVICE: Record<string, string> = {
  add: QUOTE_THE_COMMAND,
  run: QUOTE_THE_COMMAND,
  types: 'The types are TypeScript. For the schemas, run: patchbay tools --json',
  up: 'Give --server, --timeout and --refresh to each later command.',
  trust: "Only a project's file that patchbay finds by itself needs trust.",
};

/** Whether a command takes one of the options of the program as a whole. */
export function honours(command: Command, option: Option): boolean {
  const name = option.attributeName();
  return ['help', 'version'].includes(name) || (HONOURED[command.name()]?.includes(name as Name) ?? false);
}

/** Refuses an option that would have no effect, since whoever typed it counts on one. */
export function checkOptionUse(command: Command, options: CommonOptions): void {
  const typed = command.parent?.options.filter(
    (option) => command.getOptionValueSourceWithGlobals(option.attributeName()) === 'cli',
  );
  const takesSources = HONOURED[command.name()]?.includes('url');
  for (const option of typed ?? []) {
    const name = option.attributeName() as Name;
    if (!honours(command, option)) {
      const problem = `"patchbay ${command.name()}" has no use for the option ${option.long}.`;
      throw new UsageError(`${problem} ${ADVICE[command.name()] ?? ''}`.trimEnd());
    }
    const needed = takesSources ? NEEDS[name] : undefined;
    if (needed && !needed.some((other) => options[other])) {
      throw new UsageError(`${option.long} is for ${needed.map((other) => `--${other}`).join(' or ')}.`);
    }
    if (command.opts().all && !['server', 'stateDir', 'json'].includes(name)) {
      throw new UsageError(`--all covers every source, so it does not go with ${option.long}.`);
    }
  }
}
