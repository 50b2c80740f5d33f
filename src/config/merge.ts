import type { ServerConfig } from '../contracts/config.js';
import type { ConfigHost } from './hosts.js';
import type { ConfigFile } from './load-config.js';

interface MergedFile {
  /** Set for a file that is read as one of that host's usual files. */
  readonly host?: ConfigHost;
  readonly read?: ConfigFile;
}

/**
 * As in the hosts, a later file's server overrides an earlier one of the same name. An invalid entry overrides too, so
 * that the earlier server does not run in its place.
 */
export function mergeFiles(files: readonly MergedFile[]): Map<string, ServerConfig> {
  const all = new Map<string, ServerConfig>();
  const settled = new Set<string>();
  for (const { read, host } of files) {
    if (!read) continue;
    for (const { server } of read.problems) {
      if (server !== undefined && !settled.has(server) && !Object.hasOwn(read.servers, server)) all.delete(server);
    }
    for (const [name, config] of Object.entries(read.servers)) {
      if (!settled.has(name) && !(read.rejected.has(name) && all.has(name))) all.set(name, config);
    }
    for (const name of host ? read.localScope : []) settled.add(name);
  }
  return all;
}
