import { type Command, Option } from 'commander';
import { wholeNumber } from '../option-values.js';

/** These are apart from the command's code, which `--help` and completion do not load. */
export function addServeOptions(command: Command): void {
  command
    .option('--http <port>', 'serve HTTP in place of stdio; 0 takes a free port', wholeNumber(0, 65_535))
    .option('--host <address>', 'the address to listen on (default: loopback)')
    .addOption(new Option('--token <token>', 'the bearer token that HTTP clients must send').env('PATCHBAY_TOKEN'))
    .option('--search', 'offer a search for tools in place of the tools')
    .option('--code', 'offer find_tools and run_code in place of the tools')
    .option('--lazy', 'start each server only when it is called');
}
