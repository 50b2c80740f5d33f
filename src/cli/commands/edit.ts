import { existsSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { type ConfigHost, hostOfFile, workspaceOf } from '../../config/dialects.js';
import { formatOf, parseDocument } from '../../config/document.js';
import { withMember, withoutMember } from '../../config/json-edit.js';
import { DEFAULT_MAX_BYTES, loadConfig } from '../../config/load-config.js';
import { member, type Section, sectionsOf } from '../../config/sections.js';
import { readUtf8File } from '../../config/text-file.js';
import { suggestionFor } from '../../support/suggest.js';
import { oneLine, quoted } from '../../support/text.js';
import { asUsageError, type CommonOptions, type Invocation, QUOTE_THE_COMMAND, UsageError } from '../invocation.js';
import { PROJECT_FILES, projectFile, userFile } from '../own-files.js';
import { parseEnvOptions, parseHeaderOptions } from '../pairs.js';
import { rewriteFile } from '../rewrite-file.js';
import { parseServerCommand } from '../server-command.js';

interface ParsedFile {
  readonly text: string;
  readonly root: Record<string, unknown>;
  readonly sections: Section[];
}

const USAGE = 'patchbay add <name> <url>, or patchbay add <name> -- <command>';
const OTHER_SOURCES = ['from', 'script', 'url', 'command', 'profile', 'server'] as const;
const NEW_SECTIONS: Partial<Record<ConfigHost, string[]>> = {
  vscode: ['servers'],
  zed: ['context_servers'],
  opencode: ['mcp'],
};

export async function add(
  invocation: Invocation,
  options: CommonOptions,
  name: string,
  words: string[],
): Promise<void> {
  const { terminal } = invocation;
  const [first = ''] = words;
  const url = words.length === 1 && /^(http|ws)s?:\/\//i.test(first) ? URL.parse(first) : null;
  // Without it, the -c of `python -c` would be taken for our --config.
  if (!url && !process.argv.includes('--')) throw new UsageError(`Give a whole URL, or -- before a command: ${USAGE}`);
  if (name.trim() === '' || oneLine(name) !== name || name.includes('//')) {
    throw new UsageError(`The server's name comes first, in plain characters: ${USAGE}`);
  }
  if (url && options.env) throw new UsageError('--env is for a command. A URL takes --header.');
  if (!url && options.header) throw new UsageError('--header is for a URL. A command takes --env.');

  const path = fileToEdit(options, 'add') ?? resolve(PROJECT_FILES[0]);
  const hidesUsers = !options.user && !options.config && !existsSync(path) && existsSync(userFile());
  await edit(path, options, ({ text, root, sections }) => {
    if (sections.some((section) => namesIn(section).includes(name))) {
      throw new UsageError(`${path} already has a server ${quoted(name)}. Remove it first, or choose another name.`);
    }
    const section = sections.find(({ isLocalScope }) => !isLocalScope);
    const host = section?.host ?? hostOfFile(path, root);
    const place = section ? section.path : ((host && NEW_SECTIONS[host]) ?? ['mcpServers']);
    if (!place || (!section && host !== 'opencode' && member(root, ...place) !== undefined)) {
      throw new UsageError(`${path} does not keep its servers by name in { }. Edit it by hand.`, 'INVALID_CONFIG');
    }
    const isElsewhere = workspaceOf(path) !== process.cwd() || host === 'mcporter';
    const entry = url ? remoteEntry(first, url, options, host) : localEntry(words, options, host, isElsewhere);
    return withMember(text, [...place, name], entry);
  });

  if (options.json) terminal.json({ success: true, server: name, file: path });
  else terminal.note(`Added ${quoted(name)} to ${path}`);
  if (hidesUsers) terminal.note(`In this folder it takes the place of ${userFile()}, which --user still reaches.`);
  const { problems } = await loadConfig(path);
  for (const { server, message } of problems) if (server === name) terminal.warn(message);
}

export async function remove({ terminal }: Invocation, options: CommonOptions, name: string): Promise<void> {
  const path = fileToEdit(options, 'remove');
  if (path === undefined || !existsSync(path)) {
    const missing = path ? `${path} does not exist.` : `This folder has no ${PROJECT_FILES.join(' or ')}.`;
    throw new UsageError(`${missing}${path ? '' : ' Name the file with --config or --user.'}`, 'INVALID_CONFIG');
  }
  await edit(path, options, ({ text, sections }) => {
    const places = sections.flatMap((section) =>
      section.path && namesIn(section).includes(name) ? [section.path] : [],
    );
    if (places.length > 0) return places.reduce((rest, place) => withoutMember(rest, [...place, name]), text);
    const hint = suggestionFor(name, sections.flatMap(namesIn));
    throw new UsageError(`${path} has no server ${quoted(name)}.${hint}`, 'NOT_FOUND');
  });
  if (options.json) terminal.json({ success: true, server: name, file: path });
  else terminal.note(`Removed ${quoted(name)} from ${path}`);
}

const namesIn = ({ entries }: Section): string[] => entries.map(([name]) => name);

function fileToEdit(options: CommonOptions, command: string): string | undefined {
  const stray = OTHER_SOURCES.find((name) => options[name]);
  if (stray) throw new UsageError(`"patchbay ${command}" has no use for the option --${stray}. ${QUOTE_THE_COMMAND}`);
  const [named, another] = [...(options.config ?? []), ...(options.user ? [userFile()] : [])];
  if (another) throw new UsageError('Name one file to edit, with --config or --user.');
  if (named && formatOf(named) !== 'json')
    throw new UsageError(`Only a JSON file can be edited, and ${named} is none.`);
  return named === undefined ? projectFile() : resolve(named);
}

function edit(path: string, { user }: CommonOptions, change: (file: ParsedFile) => string): Promise<void> {
  return rewriteFile(path, user ? 0o600 : 0o666, async (exists) => {
    const saved = exists ? await readUtf8File(path, DEFAULT_MAX_BYTES).catch(asUsageError) : '';
    const bom = saved.startsWith('\ufeff') ? '\ufeff' : '';
    const text = saved.trim() === '' ? '{}\n' : saved.slice(bom.length);
    const { root, warnings } = await parseDocument(path, text).catch(asUsageError);
    // An edit of one of two such members could be hidden by the other.
    if (warnings[0]) throw new UsageError(`${warnings[0]} Put that right first.`, 'INVALID_CONFIG');
    return bom + change({ text, root, sections: sectionsOf(root, process.cwd()) });
  });
}

/** In the spelling of the file's host, which must be able to read it too. */
function remoteEntry(url: string, { protocol, pathname }: URL, options: CommonOptions, host?: ConfigHost): object {
  const headers = options.header && parseHeaderOptions(options.header);
  if (host === 'opencode') return { type: 'remote', url, headers };
  if (host === 'windsurf') return { serverUrl: url, headers };
  if (host === 'zed') return { url, headers };
  const http = host === 'cline' ? 'streamableHttp' : 'http';
  const type = protocol.startsWith('ws') ? 'ws' : /\/sse\/?$/.test(pathname) ? 'sse' : http;
  return { type, url, headers, ...(host === 'copilot' && { tools: ['*'] }) };
}

function localEntry(
  words: string[],
  options: CommonOptions,
  host: ConfigHost | undefined,
  isElsewhere: boolean,
): object {
  const { assignments, ...program } = parseServerCommand(words, USAGE);
  // A server of another folder's file does not start here, where these paths were typed.
  const anchored = (word: string): string =>
    isElsewhere && existsSync(word) && statSync(word).isFile() ? resolve(word) : word;
  const command = /[\\/]/.test(program.command) ? anchored(program.command) : program.command;
  const args = program.args.map(anchored);
  const variables = [...(options.env ?? []), ...assignments];
  const env = variables.length > 0 ? parseEnvOptions(variables, (name) => referenceTo(name, host)) : undefined;
  if (host === 'opencode') return { type: 'local', command: [command, ...args], environment: env };
  return { command, args, env, ...(host === 'copilot' && { tools: ['*'] }) };
}

/** `-e NAME` is saved as a reference, which keeps the value out of the file. */
function referenceTo(name: string, host?: ConfigHost): string {
  if (host === 'opencode') return `{env:${name}}`;
  return host && ['vscode', 'cursor', 'cline', 'windsurf'].includes(host) ? `\${env:${name}}` : `\${${name}}`;
}
