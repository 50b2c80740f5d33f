import { split } from 'shlex';
import { platform } from '../platform/index.js';

/** A command line's words. If its quotes are in doubt, it throws a message that follows the line's name. */
export function splitCommand(line: string): string[] {
  if (platform.splitCommand) return platform.splitCommand(line);
  try {
    return split(line);
  } catch {
    throw new Error('has a quote that is not closed, or ends in a backslash');
  }
}
