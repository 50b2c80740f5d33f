import { existsSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { ConfigHost } from '../../config/dialects.js';
import { USUAL_FILES } from './hosts.js';
import { type CommonOptions, UsageError } from '../terminal/invocation.js';
import { PROJECT_FILES, projectFile, userFile } from './own-files.js';
import { realPathOf } from './real-paths.js';

export interface SourceFile {
  readonly path: string;
  /** Only a project's file may be one that the user has never seen. */
  readonly origin: 'named' | 'user' | 'project';
  readonly workspace?: string;
  readonly host?: ConfigHost;
}

export function namesSources({ config, user, from, command, script, url, profile }: CommonOptions): boolean {
  return [config, user, from, command, script, url, profile].some(Boolean);
}

/** The config files of a command line: those that it names, and then those that are found for it. */
export function sourceFiles(options: CommonOptions): SourceFile[] {
  const named = (options.config ?? []).map((path): SourceFile => ({ path, origin: 'named' }));
  const found = [...(options.user ? [existingUserFile()] : []), ...(options.from?.flatMap(filesOfHost) ?? [])];
  if (!namesSources(options)) found.push(defaultFile());
  const distinct = new Map(found.map((file) => [file.path, { ...file, workspace: process.cwd() }]));
  return [...named, ...distinct.values()];
}

/** Only its folder is resolved: a project could link its own file to the user's, to have it run there. */
const inRealFolder = (path: string): string => join(realPathOf(dirname(path)), basename(path));

function defaultFile(): SourceFile {
  const path = projectFile();
  if (path) return { path, origin: path === inRealFolder(userFile()) ? 'user' : 'project' };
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
  const usual = USUAL_FILES[host]();
  const found = usual.filter(({ path }) => existsSync(path));
  // The home folder may be known by a link, so that the user's file comes again under its real path.
  const own = found.flatMap(({ path, isProjects }) => (isProjects ? [] : inRealFolder(path)));
  const distinct = found.filter(({ path, isProjects }) => !isProjects || !own.includes(path));
  if (distinct.length > 0)
    return distinct.map(({ path, isProjects }) => ({ path, host, origin: isProjects ? 'project' : 'user' }));
  const places = usual.map(({ path }) => path).join(' or ');
  throw new UsageError(`Found no config of ${host} at ${places}. Name it with --config.`, 'INVALID_CONFIG');
}
