import type { Argument, Command, Option } from 'commander';
import { split } from 'shlex';
import type { RegisteredPrompt, RegisteredTool } from '../../index.js';
import { oneLine, truncate } from '../../support/text/text.js';
import { acceptsOption } from '../arguments/option-use.js';
import { SchemaView } from '../arguments/schema-view.js';
import type { CommonOptions } from '../terminal/invocation.js';
import { terminal } from '../terminal/terminal.js';
import { COMPLETION_SCRIPTS, type Shell } from './completion-scripts.js';

interface Completion {
  readonly text: string;
  readonly about?: unknown;
}

type Completions = Completion[] | 'files';

const PATH_OPTION = /<(file|path|folder)>/;
const MAX_DESCRIPTION = 80;

export async function printScript(_: CommonOptions, shell: Shell): Promise<void> {
  terminal.print(COMPLETION_SCRIPTS[shell]);
}

/** `replaced` is the end of the line that bash will replace, which starts after a `=` or a `:`. */
export async function complete(
  options: CommonOptions,
  shell: Shell,
  line: string,
  replaced: string | undefined,
  root: Command,
): Promise<void> {
  terminal.reserveStdin();
  const { words, typed, quote } = splitLine(line);
  const found = await candidatesFor(root, options, words, typed);
  if (found === 'files') return terminal.print(':files');
  // A server's names are not trusted, and a control character would act on the line that is being typed.
  const fitting = found.filter(({ text }) => text.startsWith(typed) && oneLine(text) === text);
  for (const { text, about } of new Map(fitting.map((one) => [one.text, one])).values()) {
    const description = typeof about === 'string' ? truncate(oneLine(about), MAX_DESCRIPTION) : '';
    if (shell === 'bash') terminal.print(bashLine(text, typed, replaced ?? '', quote !== ''));
    else terminal.print(shell === 'zsh' ? zshLine(text, description) : `${text}\t${description}`);
  }
}

/** A candidate that ends in `=` or `.` gets no space after it, since a value or a field follows. */
const isUnfinished = (text: string): boolean => /[=.]$/.test(text);

/** Bash inserts a candidate unquoted, so it is escaped here. Inside quotes, one with special characters is not completed. */
function bashLine(text: string, typed: string, replaced: string, isInQuotes: boolean): string {
  const end = text.slice(typed.length - (isInQuotes ? replaced : replaced.replace(/\\(.)/g, '$1')).length);
  if (isInQuotes) return /["'$`\\!]/.test(end) ? replaced : end;
  return end.replace(/[^\p{L}\p{N}_=@:.,/+-]/gu, '\\$&') + (isUnfinished(text) ? '' : ' ');
}

/** The first character tells the script whether a space goes after it. The rest is as `_describe` takes it. */
function zshLine(text: string, description: string): string {
  const parts = [text, description].filter(Boolean).map((part) => part.replace(/[\\:]/g, '\\$&'));
  return (isUnfinished(text) ? '=' : ' ') + parts.join(':');
}

/** The words after the program's name, and the one at the cursor, whose quote may still be open. These shells quote alike on every system. */
function splitLine(line: string): { words: string[]; typed: string; quote: string } {
  for (const quote of ['', '"', "'"]) {
    try {
      // The extra letter makes sure that there is a last word, even after a space.
      const words = split(`${line}x${quote}`);
      const typed = words.pop()?.slice(0, -1) ?? '';
      return { words: words.slice(words.findIndex((word) => !/^\w+=/.test(word)) + 1), typed, quote };
    } catch {}
  }
  return { words: [], typed: line, quote: '' };
}

const choicesOf = (input?: Option | Argument): Completion[] => (input?.argChoices ?? []).map((text) => ({ text }));

async function candidatesFor(root: Command, base: CommonOptions, words: string[], typed: string): Promise<Completions> {
  const commands = root.createHelp().visibleCommands(root);
  const inOrder = [...(base.typed ?? [])];
  const values: Record<string, unknown> = { ...base, typed: inOrder };
  const operands: string[] = [];
  let command: Command | undefined;
  let pending: Option | undefined;
  const allOptions = (): Option[] => [...(command?.options ?? []), ...root.createHelp().visibleOptions(root)];
  const optionNamed = (flag: string): Option | undefined =>
    allOptions().find(({ long, short }) => flag === long || flag === short);
  const take = (option: Option, value: string): void => {
    const name = option.attributeName();
    inOrder.push([name, value]);
    values[name] = option.parseArg ? option.parseArg(value, values[name]) : value;
  };
  for (const word of words) {
    if (word === '--') return 'files';
    const [flag = '', value] = word.split(/=(.*)/s);
    const option = pending ? undefined : optionNamed(flag);
    if (pending) take(pending, word);
    else if (option && value !== undefined) take(option, value);
    else if (option && !option.required) values[option.attributeName()] = true;
    else if (!word.startsWith('-') && command) operands.push(word);
    else if (!word.startsWith('-')) command = commands.find((one) => one.name() === word);
    pending = option?.required && value === undefined ? option : undefined;
  }

  const attached = pending ? undefined : /^--[^=]+=/.exec(typed)?.[0];
  const option = pending ?? optionNamed(attached?.slice(0, -1) ?? '');
  if (option) {
    if (PATH_OPTION.test(option.flags)) return 'files';
    if (option.long === '--server') delete values.server;
    const choices = option.long === '--server' ? (await readCache(values)).servers : choicesOf(option);
    return choices.map((choice) => ({ ...choice, text: (attached ?? '') + choice.text }));
  }
  if (typed.startsWith('-')) {
    return allOptions()
      .filter((one) => !command || command.options.includes(one) || acceptsOption(command, one))
      .map(({ long = '', description }) => ({ text: long, about: description }));
  }
  if (command && command.name() !== 'help') return operandsOf(command, operands, typed, values);
  return commands.map((one) => ({ text: one.name(), about: one.description() }));
}

async function operandsOf(
  command: Command,
  given: string[],
  typed: string,
  options: CommonOptions,
): Promise<Completions> {
  const name = command.name();
  const [first] = given;
  if (name === 'run' || /^[^=]*@=/.test(typed)) return 'files';
  if (!['call', 'prompt', 'tools', 'login', 'logout', 'remove'].includes(name)) {
    return choicesOf(command.registeredArguments[given.length]);
  }
  const { servers, tools, prompts } = await readCache(options);
  const named = (items: (RegisteredTool | RegisteredPrompt)[]): Completion[] =>
    items.map(({ name: text, description }) => ({ text, about: description }));
  if (first === undefined) {
    if (name === 'call' || name === 'prompt') return named(name === 'call' ? tools : prompts);
    return name === 'tools' ? [...named(tools), ...servers] : servers;
  }
  const isNew = ({ text }: Completion): boolean => !text.endsWith('=') || !given.some((word) => word.startsWith(text));
  if (name === 'prompt') {
    const parameters = prompts.find((prompt) => prompt.name === first)?.arguments ?? [];
    return parameters.map(({ name: key, description }) => ({ text: `${key}=`, about: description })).filter(isNew);
  }
  const tool =
    tools.find((one) => one.name === first) ?? tools.find((one) => `${one.server}__${one.originalName}` === first);
  return name === 'call' && tool ? parametersOf(new SchemaView(tool.inputSchema), '', typed).filter(isNew) : [];
}

/** Completes one level at a time: an object's fields after a `.`, and a parameter's values after a `=`. */
function parametersOf(object: SchemaView, prefix: string, typed: string): Completion[] {
  return object.names.flatMap((name) => {
    const [schema, path] = [object.property(name), prefix + name];
    if (typed.startsWith(`${path}=`)) {
      const values = schema.types.has('boolean') ? [true, false] : [...schema.choices, ...schema.items.choices];
      return values
        .filter((value) => typeof value !== 'object')
        .map((value) => ({ text: `${path}=${value as string}` }));
    }
    if (typed.startsWith(`${path}.`)) return parametersOf(schema, `${path}.`, typed);
    const index = typed.startsWith(path) && /^\[\d*\]\./.exec(typed.slice(path.length));
    if (index) return parametersOf(schema.items, path + index[0], typed);
    return [{ text: `${path}${schema.names.length > 0 ? '.' : '='}`, about: schema.keyword('description') }];
  });
}

/** Starts no server, so a server that is not cached offers nothing. */
async function readCache(
  options: CommonOptions,
): Promise<{ servers: Completion[]; tools: RegisteredTool[]; prompts: RegisteredPrompt[] }> {
  const session = new (await import('../session/local-session.js')).LocalSession(options);
  const prompts: RegisteredPrompt[] = [];
  // `getAllPrompts` would start the servers that are not cached.
  session.manager.promptChanges$.subscribe(({ added }) => prompts.push(...added));
  await session.load();
  return {
    servers: Object.entries(session.sources.servers).map(([text, { description }]) => ({ text, about: description })),
    tools: session.manager.tools().map((tool) => session.redacted(tool)),
    prompts: prompts.map((prompt) => session.redacted(prompt)),
  };
}
