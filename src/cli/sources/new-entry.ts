import { existsSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { type ConfigHost, profileOf } from '../../config/hosts.js';
import { parseEnvOptions, parseHeaderOptions } from '../arguments/pairs.js';
import { parseServerCommand } from '../arguments/server-command.js';
import type { CommonOptions } from '../terminal/invocation.js';

export const ADD_USAGE = 'patchbay add <name> <url>, or patchbay add <name> -- <command>';

/** A remote server's entry, in the dialect of the host that owns the file, so that the host can read it too. */
export function remoteEntry(url: string, options: CommonOptions, host?: ConfigHost): object {
  const { protocol, pathname } = new URL(url);
  const headers = options.header && parseHeaderOptions(options.header);
  if (host === 'opencode') return { type: 'remote', url, headers };
  if (host === 'windsurf') return { serverUrl: url, headers };
  if (host === 'zed') return { url, headers };
  const http = host === 'cline' ? 'streamableHttp' : 'http';
  const type = protocol.startsWith('ws') ? 'ws' : /\/sse\/?$/.test(pathname) ? 'sse' : http;
  return { type, url, headers, ...(host === 'copilot' && { tools: ['*'] }) };
}

export function localEntry(
  words: string[],
  options: CommonOptions,
  host: ConfigHost | undefined,
  isElsewhere: boolean,
): object {
  const { assignments, ...program } = parseServerCommand(words, ADD_USAGE);
  // If the file belongs to another folder, the server starts there, so relative paths are made absolute.
  const anchored = (word: string): string =>
    isElsewhere && existsSync(word) && statSync(word).isFile() ? resolve(word) : word;
  const command = /[\\/]/.test(program.command) ? anchored(program.command) : program.command;
  const args = program.args.map(anchored);
  const variables = [...(options.env ?? []), ...assignments];
  const env = variables.length > 0 ? parseEnvOptions(variables, (name) => referenceTo(name, host)) : undefined;
  if (host === 'opencode') return { type: 'local', command: [command, ...args], environment: env };
  return {
    ...(host === 'crush' && { type: 'stdio' }),
    command,
    args,
    env,
    ...(host === 'copilot' && { tools: ['*'] }),
  };
}

/** `-e NAME` is saved as a reference, which keeps the value out of the file. */
export function referenceTo(name: string, host?: ConfigHost): string {
  const [form = '${VAR}'] = profileOf(host)?.variables ?? [];
  return form.replace('VAR', () => name);
}
