import { stat } from 'node:fs/promises';
import { homedir } from 'node:os';
import { messageOf } from '../contracts/errors.js';
import { ignore } from '../support/async/waiting.js';
import { formatOf, parseDocument, parseDotenv } from './document.js';
import { textsOf } from './fields.js';
import type { Setting, VariableFiles } from './host-profile.js';
import { type ConfigHost, HOSTS, usualFiles } from './hosts.js';
import { member, membersOf } from './sections.js';
import { locationOf } from './switches/folders.js';
import type { ParseOptions } from './switches/index.js';
import { settingsReader } from './switches/settings-reader.js';
import { type SettingsFile, textsIn } from './switches/switch.js';
import { readTextFile } from './text-file.js';
import { ownValue } from './variables.js';

/** What the host's variable files give to one entry. The values are secrets. */
export interface FileVariables {
  /** Only those that the entry names. */
  readonly values: Readonly<Record<string, string>>;
  /** Whether one is from a file that came with the project, and so needs trust. */
  readonly isFromProject: boolean;
  /** Sentences that may explain why a variable is not set. */
  readonly notes: readonly string[];
}

interface VariableFile {
  readonly values: Readonly<Record<string, string>>;
  readonly isProjectFile: boolean;
  readonly note?: string;
}

type Options = ParseOptions & { readonly workspace: string };

/** Gives each entry of a config file its variables. The files are read once, and only if an entry names a variable. */
export function variableFinder(
  own: SettingsFile,
  options: Options,
): (host: ConfigHost | undefined, entry: unknown) => Promise<FileVariables | undefined> {
  const { env = process.env } = options;
  const filesByHost = new Map<ConfigHost, VariableFile[]>();
  return async (host, entry) => {
    const rules = host && HOSTS[host].variableFiles;
    if (!rules) return undefined;
    const names = namesIn(entry, rules).filter((name) => rules.overridesEnv || ownValue(env, name) === undefined);
    if (names.length === 0) return undefined;
    const files = filesByHost.get(host) ?? (await readFiles(host, rules, own, options));
    filesByHost.set(host, files);
    const found = names.flatMap((name) => {
      const file = files.find(({ values }) => Object.hasOwn(values, name));
      return file ? [{ name, file }] : [];
    });
    return {
      values: Object.fromEntries(found.map(({ name, file }) => [name, file.values[name] ?? ''])),
      isFromProject: found.some(({ file }) => file.isProjectFile),
      notes: files.flatMap(({ note }) => note ?? []),
    };
  };
}

function namesIn(entry: unknown, { names, field }: VariableFiles): string[] {
  if (!names) return textsIn(member(entry, field ?? ''));
  return textsOf(entry).flatMap((text) => [...text.matchAll(names)].map(([, name = '']) => name));
}

async function readFiles(
  host: ConfigHost,
  rules: VariableFiles,
  own: SettingsFile,
  { workspace, beforeRead, maxBytes }: Options,
): Promise<VariableFile[]> {
  // A settings file that does not parse is reported where it is read for its switches.
  const { read } = settingsReader(own, () => true, beforeRead);
  const settings = rules.ignored ? await read([...usualFiles(host, workspace).map(({ path }) => path), own.file]) : [];
  const setting: Setting = (...keys) =>
    settings.map(({ root }) => member(root, ...keys)).findLast((value) => value !== undefined);
  const users = rules.paths(homedir(), setting).map(locationOf);

  const files: VariableFile[] = [];
  for (const path of new Set(rules.paths(workspace, setting))) {
    await beforeRead?.(path);
    // A project may link the name to a pipe, which would never end, and a Python environment is often a folder `.env`.
    if (!(await stat(path).catch(ignore))?.isFile()) continue;
    const isProjectFile = !users.includes(locationOf(path));
    try {
      const ignored = textsIn(rules.ignored?.(path, setting));
      const variables = await parseVariables(path, await readTextFile(path, { maxBytes }));
      const values = Object.fromEntries(variables.filter(([name]) => !ignored.includes(name)));
      const note = rules.readsOnlyFirst
        ? `Its host reads only the first dotenv file that it finds: ${path}.`
        : undefined;
      files.push({ values, isProjectFile, note });
    } catch (error) {
      files.push({ values: {}, isProjectFile, note: messageOf(error) });
    }
    if (rules.readsOnlyFirst) break;
  }
  return files;
}

async function parseVariables(path: string, text: string): Promise<[string, string][]> {
  if (formatOf(path) !== 'yaml') return Object.entries(parseDotenv(text));
  const { root } = await parseDocument(path, text);
  return membersOf(root).flatMap(([name, value]) =>
    typeof value === 'object' ? [] : [[name, String(value as string)]],
  );
}
