import { dirname, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { isRecord, mapStrings } from '../support/json/json.js';
import { withHome } from '../support/process/paths.js';
import { workspaceOf } from './dialects.js';
import { type ConfigHost, type HostFile, HOSTS, usualFiles } from './hosts.js';
import { COMMAND_FIELDS } from './local-entry.js';
import { URL_FIELDS } from './remote-entry.js';
import { member, membersOf, sectionsOf } from './sections.js';
import { locationOf } from './switches/folders.js';
import type { ParseOptions } from './switches/index.js';
import { codexTrustLevels } from './switches/layered-entries.js';
import { settingsReader } from './switches/settings-reader.js';
import type { SettingsFile } from './switches/switch.js';
import { FILE_REFERENCE } from './variables.js';

/** The fields that say who gets an entry's headers, variables and client secret. */
const ADDRESS_FIELDS = [...URL_FIELDS, ...COMMAND_FIELDS, 'args', 'script', 'transport', 'oauth', 'auth'];

/** One server's entries in the files of a host that merges them, up to the file that is being read. */
interface LayeredEntry {
  /** What the project's files say, or the user's if this file is one of those. */
  readonly entry: unknown;
  readonly inherited?: InheritedEntry;
  /** Whether it is only a part, which a later file completes. */
  readonly isCompletedLater?: boolean;
}

/** What a project's entry takes from the user's files. */
export interface InheritedEntry {
  readonly file: string;
  /** The names of the fields, such as `headers.Authorization`. */
  readonly fields: readonly string[];
  readonly merged: unknown;
  /** Whether the project sends them to another URL, issuer or program, and the host does not record it as trusted. */
  readonly needsTrust: boolean;
}

interface Layers {
  entryOf(name: string, entry: unknown): LayeredEntry;
  /** The value of a key at the top of the files. */
  setting(key: string): unknown;
}

interface Layer extends SettingsFile {
  readonly isProjectFile: boolean;
  readonly entries: ReadonlyMap<string, unknown>;
}

/** The other files that the host merges with this one. A file outside the host's usual places stands alone. */
export async function readLayers(
  own: SettingsFile,
  host: ConfigHost | undefined,
  options: ParseOptions,
): Promise<Layers> {
  const merges = host && HOSTS[host].merges;
  const project = workspaceOf(own.file);
  const isOwn = ({ path }: HostFile): boolean => locationOf(path) === locationOf(own.file);
  const found = merges && usualFiles(host, project).find(isOwn);
  if (!found) return { entryOf: (_, entry) => ({ entry }), setting: (key) => member(own.root, key) };

  const layersOf = async (files: HostFile[], canSkip: boolean): Promise<Layer[]> => {
    const { read } = settingsReader(own, () => canSkip, options.beforeRead);
    return (await read(files.map(({ path }) => path))).map(({ file, root }) => ({
      file,
      root,
      isProjectFile: files.some(({ path, isProjectFile }) => path === file && isProjectFile),
      entries: new Map(isRecord(root) ? sectionsOf(root, '', host).flatMap(({ entries }) => entries) : []),
    }));
  };
  const usual = usualFiles(host, found.isProjectFile ? project : (options.workspace ?? project));
  const earlier = await layersOf(usual.slice(0, usual.findIndex(isOwn)), false);
  const later = await layersOf(usual.slice(usual.findIndex(isOwn) + 1), true);
  const { isProjectFile } = found;
  const users = earlier.filter((layer) => layer.isProjectFile !== isProjectFile);
  const peers = earlier.filter((layer) => layer.isProjectFile === isProjectFile);
  const levels = users.flatMap(({ root }) => codexTrustLevels(root, project));
  const isTrustedByHost = levels.length > 0 && levels.every((level) => level === 'trusted');
  const merge = (base: unknown, over: unknown): unknown => mergeEntries(base, over, merges === 'joining lists');
  const mergedIn = (layers: Layer[], name: string): unknown =>
    layers.map(({ file, entries }) => anchored(entries.get(name), dirname(file))).reduce(merge, undefined);

  return {
    setting: (key) => [...earlier, own].map(({ root }) => member(root, key)).findLast((value) => value !== undefined),
    entryOf(name, given) {
      const [base, entry] = [mergedIn(users, name), merge(mergedIn(peers, name), given)];
      const merged = merge(base, entry);
      // Crush saves a login in the user's file, whichever project the server is from.
      const isOnlyPart =
        member(merged, 'oauth_token') !== undefined || later.some(({ entries }) => kindOf(entries.get(name)));
      const isCompletedLater = isOnlyPart && !kindOf(merged);
      const file = users.findLast(({ entries }) => entries.has(name))?.file;
      if (file === undefined || isDeepStrictEqual(merged, entry)) return { entry, isCompletedLater };
      const isMoved = ADDRESS_FIELDS.some((field) => !isDeepStrictEqual(member(merged, field), member(base, field)));
      const needsTrust = isMoved && kindOf(base) !== undefined && !isTrustedByHost;
      return { entry, isCompletedLater, inherited: { file, fields: addedFields(merged, entry), merged, needsTrust } };
    },
  };
}

const kindOf = (entry: unknown): string | undefined => ['url', 'command'].find((field) => member(entry, field));

function mergeEntries(base: unknown, over: unknown, joinsLists: boolean): unknown {
  // A program's settings mean nothing to a remote server, nor the other way round.
  if (kindOf(base) && kindOf(over) && kindOf(base) !== kindOf(over)) return over;
  const merge = (under: unknown, value: unknown): unknown => {
    if (joinsLists && Array.isArray(under) && Array.isArray(value)) return [...under, ...value];
    if (!isRecord(under) || !isRecord(value)) return value === undefined ? under : value;
    const keys = Object.keys({ ...under, ...value });
    return Object.fromEntries(keys.map((key) => [key, merge(member(under, key), member(value, key))]));
  };
  return merge(base, over);
}

/** A `{file:…}` starts at the folder of the file that has it, which is not the one that is being read. */
function anchored(entry: unknown, folder: string): unknown {
  return mapStrings(entry, (text) =>
    text.replace(FILE_REFERENCE, (_, file: string) => `{file:${resolve(folder, withHome(file))}}`),
  );
}

function addedFields(merged: unknown, entry: unknown): string[] {
  return membersOf(merged).flatMap(([key, value]) => {
    if (isRecord(value)) return addedFields(value, member(entry, key)).map((field) => `${key}.${field}`);
    return isDeepStrictEqual(value, member(entry, key)) ? [] : [key];
  });
}
