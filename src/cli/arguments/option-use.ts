import type { Command, Option } from 'commander';
import { type CommonOptions, QUOTE_THE_COMMAND, SOURCE_OPTIONS, UsageError } from '../terminal/invocation.js';

type OptionName = keyof CommonOptions;

const SOURCES: OptionName[] = [...SOURCE_OPTIONS, 'env', 'header', 'input', 'stateDir'];
const CONNECTING: OptionName[] = [...SOURCES, 'server', 'timeout'];
const LISTING: OptionName[] = [...CONNECTING, 'refresh', 'json'];
const EDITING: OptionName[] = ['config', 'user', 'stateDir', 'json'];

/** The global options that each command accepts. A command that is not listed accepts none. */
const ACCEPTED: Record<string, readonly OptionName[]> = {
  servers: LISTING,
  tools: [...LISTING, 'lock'],
  search: [...LISTING, 'lock'],
  call: [...LISTING, 'lock'],
  resources: LISTING,
  read: LISTING,
  prompts: [...LISTING, 'lock'],
  prompt: [...LISTING, 'lock'],
  types: [...CONNECTING, 'refresh', 'lock'],
  lock: [...CONNECTING, 'json', 'lock'],
  watch: [...CONNECTING, 'json'],
  serve: [...CONNECTING, 'json', 'lock'],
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

/** Source options that have an effect only together with one of the listed options. */
const NEEDS: Partial<Record<OptionName, readonly OptionName[]>> = { env: ['command', 'script'], header: ['url'] };

const ADVICE: Record<string, string> = {
  add: QUOTE_THE_COMMAND,
  run: QUOTE_THE_COMMAND,
  types: 'The types are TypeScript. For the schemas, run: patchbay tools --json',
  up: 'Give --server, --timeout and --refresh to each later command.',
  trust: "Only a project's file that patchbay finds by itself needs trust.",
};

export function acceptsOption(command: Command, option: Option): boolean {
  const name = option.attributeName();
  return ['help', 'version'].includes(name) || (ACCEPTED[command.name()]?.includes(name as OptionName) ?? false);
}

/** Refuses an option that would have no effect, so that it is not silently ignored. */
export function checkOptionUse(command: Command, options: CommonOptions): void {
  const typed = command.parent?.options.filter(
    (option) => command.getOptionValueSourceWithGlobals(option.attributeName()) === 'cli',
  );
  const takesSources = ACCEPTED[command.name()]?.includes('url');
  for (const option of typed ?? []) {
    const name = option.attributeName() as OptionName;
    if (!acceptsOption(command, option)) {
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
