import type { ConfigHost } from '../config/dialects.js';
import { HOSTS, type HostFile, usualFiles } from '../config/host-files.js';

/** What each value of `--from` reads in the current folder. */
export const USUAL_FILES = Object.fromEntries(
  (Object.keys(HOSTS) as ConfigHost[]).map((host) => [host, () => usualFiles(host)]),
) as Record<ConfigHost, () => HostFile[]>;

export const HOST_FILES = Object.fromEntries(
  Object.entries(USUAL_FILES).map(([host, usual]) => [host, () => usual().map(({ path }) => path)]),
) as Record<ConfigHost, () => string[]>;
