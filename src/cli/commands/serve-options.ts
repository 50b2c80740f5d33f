import type { Command } from 'commander';
import { UsageError } from '../terminal/invocation.js';
import { wholeNumber } from '../arguments/option-values.js';

/** These are apart from the command's code, which `--help` and completion do not load. */
export function addServeOptions(command: Command): void {
  command
    .option('--http <port>', 'serve HTTP in place of stdio; 0 takes a free port', wholeNumber(0, 65_535))
    .option('--host <address>', 'the address to listen on (default: loopback)')
    .option('--token <token>', 'the bearer token that HTTP clients must send (default: PATCHBAY_TOKEN, or a new one)')
    .option('--no-token', 'let every user and program on this machine call, with no token')
    .option('--search', 'offer a search for tools in place of the tools')
    .option('--code', 'offer find_tools and run_code in place of the tools')
    .option('--lazy', 'start each server only when it is called');
  // The two flags set one value, so the later would silently undo the earlier.
  const given = new Set<string>();
  for (const flag of ['token', 'no-token']) {
    command.on(`option:${flag}`, () => {
      if (given.add(flag).size > 1) throw new UsageError('Give --token or --no-token, but not both.');
    });
  }
}
