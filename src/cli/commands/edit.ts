import { rewriteFile } from '../../../plugins/stores/rewrite-file.js';
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { hostOfFile, workspaceOf } from '../../config/dialects.js';
import { formatOf, parseDocument } from '../../config/document.js';
import { type ConfigHost, profileOf } from '../../config/hosts.js';
import { withMember, withoutMember } from '../../config/json-edit.js';
import { readConfig } from '../../config/load-config.js';
import { member, type Section, sectionsOf } from '../../config/sections.js';
import { readTextFile } from '../../config/text-file.js';
import { messageOf } from '../../contracts/errors.js';
import { platform } from '../../support/platform/index.js';
import { isSamePath } from '../../support/process/paths.js';
import { foldersUpFrom, isInside, realPathOf } from '../../support/process/real-paths.js';
import { suggestionFor } from '../../support/text/suggest.js';
import { oneLine, quoted } from '../../support/text/text.js';
import { credentialsIn } from '../sources/credentials.js';
import { ADD_USAGE, localEntry, referenceTo, remoteEntry } from '../sources/new-entry.js';
import { PROJECT_FILES, projectFile, userFile } from '../sources/own-files.js';
import type { SourceFile } from '../sources/source-files.js';
import { keepTrust, requireTrust } from '../sources/trust-gate.js';
import { asUsageError, type CommonOptions, invocation, QUOTE_THE_DASHES, UsageError } from '../terminal/invocation.js';
import { terminal } from '../terminal/terminal.js';

const NEW_SECTIONS: Partial<Record<ConfigHost, string[]>> = {
  vscode: ['servers'],
  zed: ['context_servers'],
  opencode: ['mcp'],
  crush: ['mcp'],
};

export async function add(
  options: CommonOptions & { readonly literal?: boolean },
  name: string,
  words: string[],
): Promise<void> {
  const [first = ''] = words;
  const isUrl = words.length === 1 && /^(http|ws)s?:\/\//i.test(first) && URL.canParse(first);
  // Without `--`, the -c of `python -c` would be parsed as our --config.
  if (!isUrl && !process.argv.includes('--'))
    throw new UsageError(`Give a whole URL, or -- before a command: ${ADD_USAGE}\n${QUOTE_THE_DASHES}`);
  if (name.trim() === '' || oneLine(name) !== name || name.includes('//')) {
    throw new UsageError(`The server's name comes first, in plain characters: ${ADD_USAGE}`);
  }
  if (isUrl && options.env) throw new UsageError('--env is for a command. A URL takes --header.');
  if (!isUrl && options.header) throw new UsageError('--header is for a URL. A command takes --env.');

  const path = fileToEdit(options) ?? resolve(PROJECT_FILES[0]);
  const hidesUsers = !options.user && !options.config && !existsSync(path) && existsSync(userFile());
  await edit(options, path, name, (text, sections, root) => {
    if (sections.some((section) => namesIn(section).includes(name))) {
      throw new UsageError(`${path} already has a server ${quoted(name)}. Remove it first, or choose another name.`);
    }
    const section = sections.find(({ isLocalScope }) => !isLocalScope);
    const host = section?.host ?? hostOfFile(path, root);
    const place = section ? section.path : ((host && NEW_SECTIONS[host]) ?? ['mcpServers']);
    if (!place || (!section && place[0] !== 'mcp' && member(root, ...place) !== undefined)) {
      throw new UsageError(`${path} does not keep its servers by name in { }. Edit it by hand.`, 'INVALID_CONFIG');
    }
    const isElsewhere = !isSamePath(workspaceOf(path), process.cwd()) || profileOf(host)?.startsBesideFile === true;
    const entry = isUrl ? remoteEntry(first, options, host) : localEntry(words, options, host, isElsewhere);
    if (!options.literal) checkCredentials(path, entry, host);
    return withMember(text, [...place, name], entry);
  });

  if (options.json) terminal.json({ success: true, server: name, file: path });
  else terminal.note(`Added ${quoted(name)} to ${path}`);
  if (hidesUsers) terminal.note(`In this folder it takes the place of ${userFile()}, which --user still reaches.`);
  // Report the new entry's problems, such as a variable that is not set. Reading the file needs trust.
  const file: SourceFile = { path, origin: options.user || options.config ? 'named' : 'project' };
  try {
    const { problems } = await readConfig(path, { admit: (servers) => requireTrust(options, file, servers, false) });
    for (const { server, message } of problems) if (server === name) terminal.warn(message);
  } catch (error) {
    terminal.warn(messageOf(error));
  }
}

export async function remove(options: CommonOptions, name: string): Promise<void> {
  const path = fileToEdit(options);
  if (path === undefined || !existsSync(path)) {
    const missing = path ? `${path} does not exist.` : `This folder has no ${PROJECT_FILES.join(' or ')}.`;
    throw new UsageError(`${missing}${path ? '' : ' Name the file with --config or --user.'}`, 'INVALID_CONFIG');
  }
  await edit(options, path, name, (text, sections) => {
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

function fileToEdit(options: CommonOptions): string | undefined {
  const [named, another] = [...(options.config ?? []), ...(options.user ? [userFile()] : [])];
  if (another) throw new UsageError('Name one file to edit, with --config or --user.');
  if (named && formatOf(named) !== 'json')
    throw new UsageError(`Only a JSON file can be edited, and ${named} is none.`);
  return named === undefined ? projectFile() : resolve(named);
}

/** Refuses to write a credential where another user, or whoever gets the project, could read it. */
function checkCredentials(path: string, entry: object, host: ConfigHost | undefined): void {
  const [place] = credentialsIn(entry);
  if (place === undefined) return;
  const isProjects = isInProject(path);
  if (!isProjects && platform.isPrivateFile(path)) return;
  throw new UsageError(
    `${quoted(place)} looks like a credential, and others could read it in ${path}. Nothing was saved.\n` +
      `Write '${referenceTo('NAME', host)}' in its place, in single quotes, to have it read from that variable. ` +
      (isProjects ? 'Or keep it in your own file, with --user. ' : `Or ${platform.howToMakePrivate}. `) +
      'If it is no secret, add --literal.',
  );
}

/** Whether a file may be committed or shared with a project, whatever its permissions. */
function isInProject(path: string): boolean {
  if (isSamePath(path, userFile())) return false;
  const isHere = isInside(process.cwd(), path) && !isInside(process.cwd(), homedir());
  const isInCheckout = foldersUpFrom(realPathOf(path)).some((folder) => existsSync(join(folder, '.git')));
  return isHere || isInCheckout || PROJECT_FILES.some((name) => isSamePath(path, resolve(name)));
}

/** `change` adds or removes the server `name`. */
function edit(
  options: CommonOptions,
  path: string,
  name: string,
  change: (text: string, sections: Section[], root: Record<string, unknown>) => string,
): Promise<void> {
  const rewrite = async (exists: boolean): Promise<string> => {
    const saved = exists ? await readTextFile(path, { keepsBom: true }).catch(asUsageError) : '';
    const bom = saved.startsWith('\ufeff') ? '\ufeff' : '';
    const text = saved.trim() === '' ? '{}\n' : saved.slice(bom.length);
    const { root, warnings } = await parseDocument(path, text).catch(asUsageError);
    // The file has a duplicate key, and an edit of one copy could be hidden by the other.
    if (warnings[0]) throw new UsageError(`${warnings[0]} Put that right first.`, 'INVALID_CONFIG');
    const edited = change(text, sectionsOf(root, process.cwd(), hostOfFile(path, root)), root);
    invocation.signal.throwIfAborted();
    // Trust is stored first, so that a command which watches the file finds the new entry trusted.
    if (!options.user) await keepTrust(options, path, name, [text, edited]);
    return bom + edited;
  };
  return invocation.finish(rewriteFile(path, isInProject(path) ? 0o666 : 0o600, rewrite, invocation.signal));
}
