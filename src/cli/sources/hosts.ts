import type { ConfigHost } from '../../config/dialects.js';
import { HOSTS, type HostFile, usualFiles } from '../../config/host-files.js';

/** What each value of `--from` reads in the current folder. */
export const USUAL_FILES = Object.fromEntries(
  (Object.keys(HOSTS) as ConfigHost[]).map((host) => [host, () => usualFiles(host)]),
) as Record<ConfigHost, () => HostFile[]>;
