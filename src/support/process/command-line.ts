import { split } from 'shlex';

/** A command line's words, as a shell would split it. On Windows a backslash is part of a path, and escapes nothing. */
export function splitCommand(line: string): string[] {
  return split(process.platform === 'win32' ? line.replaceAll('\\', '\\\\') : line);
}
