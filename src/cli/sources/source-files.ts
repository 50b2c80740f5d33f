import { existsSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { type ConfigHost, usualFiles } from '../../config/hosts.js';
import { isSamePath } from '../../support/process/paths.js';
import { realPathOf } from '../../support/process/real-paths.js';
import { type CommonOptions, SOURCE_OPTIONS, UsageError } from '../terminal/invocation.js';
import { PROJECT_FILES, projectFile, userFile } from './own-files.js';

export interface SourceFile {
  readonly path: string;
  /** A `project` file came with the folder, so the user may never have seen it. */
  readonly origin: 'named' | 'user' | 'project';
  readonly workspace?: string;
  /** Set if `--from` named the file's host. */
  readonly host?: ConfigHost;
}

export const namesSources = (options: CommonOptions): boolean => SOURCE_OPTIONS.some((name) => options[name]);

/** The config files of a command line: those that it names, and then those that are found for it. */
export function sourceFiles(options: CommonOptions): SourceFile[] {
  const named = (options.config ?? []).map((path): SourceFile => ({ path, origin: 'named' }));
  const found = [...(options.user ? [existingUserFile()] : []), ...(options.from?.flatMap(filesOfHost) ?? [])];
  if (!namesSources(options)) found.push(defaultFile());
  const distinct = new Map(found.map((file) => [file.path, { ...file, workspace: process.cwd() }]));
  return [...named, ...distinct.values()];
}

/** Resolves links in the folder only. A project's file that is a link to the user's file must not count as the user's. */
const inRealFolder = (path: string): string => join(realPathOf(dirname(path)), basename(path));

function defaultFile(): SourceFile {
  const path = projectFile();
  if (path) return { path, origin: isSamePath(path, inRealFolder(userFile())) ? 'user' : 'project' };
  if (existsSync(userFile())) return existingUserFile();
  throw new UsageError(
    `This folder has no ${PROJECT_FILES.join(' or ')}. Make one with "patchbay add", name the servers with --config, ` +
      '--from, --command, --script or --url, or try --profile demo.',
    'INVALID_CONFIG',
  );
}

function existingUserFile(): SourceFile {
  if (existsSync(userFile())) return { path: userFile(), origin: 'user' };
  throw new UsageError(`${userFile()} does not exist. Make it with "patchbay add --user".`, 'INVALID_CONFIG');
}

function filesOfHost(host: ConfigHost): SourceFile[] {
  const usual = usualFiles(host);
  const found = usual.filter(({ path }) => existsSync(path));
  // If the home folder is reached through a link, the user's file is found again as a project's, under its real path.
  const own = found.flatMap(({ path, isProjectFile }) => (isProjectFile ? [] : inRealFolder(path)));
  const distinct = found.filter(
    ({ path, isProjectFile }) => !isProjectFile || !own.some((one) => isSamePath(one, path)),
  );
  if (distinct.length > 0)
    return distinct.map(({ path, isProjectFile }) => ({ path, host, origin: isProjectFile ? 'project' : 'user' }));
  const places = usual.map(({ path }) => path).join(' or ');
  throw new UsageError(`Found no config of ${host} at ${places}. Name it with --config.`, 'INVALID_CONFIG');
}
