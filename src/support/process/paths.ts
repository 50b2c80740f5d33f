import { homedir } from 'node:os';

/** Expands a leading `~`, which no shell has done for a path in a file or an option. */
export function withHome(path: string): string {
  return path.replace(/^~(?=$|[\\/])/, homedir);
}
