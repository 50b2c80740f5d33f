import { homedir } from 'node:os';

/** Expands a leading `~`, as a shell would. */
export function withHome(path: string): string {
  return path.replace(/^~(?=$|[\\/])/, homedir);
}
