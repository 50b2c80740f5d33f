import { Command, InvalidArgumentError, Option } from 'commander';
import { withHome } from '../support/paths.js';
import { PACKAGE_INFO } from '../support/version.js';
import { HOST_FILES } from './hosts.js';
import { type Invocation, QUOTE_THE_COMMAND } from './invocation.js';
import { PROFILES } from './profiles.js';

const EXAMPLES = `
Examples:
  patchbay tools --profile demo
  patchbay search "add two numbers" --profile demo
  patchbay call get-sum a=2 b=3 --profile demo
  patchbay servers --from cursor
  echo '{"id":1,"method":"tools/list"}' | patchbay run "node server.js"`;

const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

/** An option that may be given several times, each time with one of `choices`. */
function choicesOption(flags: string, description: string, choices: string[]): Option {
  return new Option(flags, `${description}: ${choices.join(', ')}`).argParser((value, earlier?: string[]) => {
    if (!choices.includes(value)) throw new InvalidArgumentError(`Choose one of ${choices.join(', ')}.`);
    return collect(value, earlier);
  });
}

function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
  };
}

function secondsAsMs(text: string): number {
  if (/^\d*\.?\d+$/.test(text) && Number(text) > 0) return Math.ceil(Number(text) * 1000);
  throw new InvalidArgumentError('Give a positive number of seconds.');
}

function createRoot(): Command {
  return new Command('patchbay')
    .description('List, search and call the tools of MCP servers, or serve them all as one.')
    .exitOverride()
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      // A mistyped option's value may be a secret.
      outputError: (text, write) => write(text.replace(/(unknown option '[^=']*)=.*'/s, "$1'")),
    })
    .addHelpText('after', EXAMPLES)
    .optionsGroup('Where servers come from (else .mcp.json or mcp.json in this folder):')
    .option('-c, --config <file>', "any MCP host's config file", (path, earlier?: string[]) =>
      collect(withHome(path), earlier),
    )
    .addOption(choicesOption('--from <host>', "a host's usual files", Object.keys(HOST_FILES)))
    .option('--script <path>', 'a server script', collect)
    .option('--url <url>', 'a remote server', collect)
    .addOption(choicesOption('--profile <name>', 'built-in official servers', Object.keys(PROFILES)))
    .option('-s, --server <name>', 'use only this one of the servers', collect)
    .option('-e, --env <name[=value]>', 'a variable for --script and run', collect)
    .option('-H, --header <name:value>', 'a header for --url', collect)
    .option('--input <id=value>', "the value of a config's ${input:id}", collect)
    .optionsGroup('Options:')
    .option('--json', 'print JSON')
    .option('--refresh', 'ask the servers, not the cache')
    .option('--timeout <seconds>', 'the longest wait for a silent server', secondsAsMs)
    .addOption(
      new Option('--state-dir <folder>', 'where the cache and logins are kept')
        .env('PATCHBAY_STATE_DIR')
        .argParser(withHome),
    )
    .version(PACKAGE_INFO.version);
}

/** A command's code is loaded only when it runs, so that `--help` and a usage error are instant. */
export function createProgram(invocation: Invocation): Command {
  const program = createRoot();
  const define = <Options, Operands extends unknown[]>(
    usage: string,
    description: string,
    load: () => Promise<(invocation: Invocation, options: Options, ...operands: Operands) => Promise<void>>,
  ): Command =>
    program
      .command(usage)
      .description(description)
      .action(async function (this: Command) {
        const run = await load();
        await run(invocation, this.optsWithGlobals() as Options, ...(this.processedArgs as Operands));
      });
  const servers = () => import('./commands/servers.js');
  const tools = () => import('./commands/tools.js');
  const resources = () => import('./commands/resources.js');
  const prompts = () => import('./commands/prompts.js');

  define('servers', 'connect to each server and show its state', async () => (await servers()).listServers);
  define('tools [name]', "list all tools or one server's, or describe a tool", async () => (await tools()).listTools);
  define('search <query...>', 'find tools by what they do', async () => (await tools()).searchTools).option(
    '-n, --limit <count>',
    'the most results',
    wholeNumber(1, 10_000),
    5,
  );
  define('call <tool> [key=value...]', 'call a tool', async () => (await import('./commands/call.js')).call)
    .option('--args <json>', 'the arguments as a JSON object, or - for stdin')
    .showHelpAfterError("Give a tool's arguments as key=value, or as JSON with --args.");
  define('resources', 'list the resources and their templates', async () => (await resources()).listResources);
  define('read <uri>', 'print a resource', async () => (await resources()).readResource);
  define('prompts', 'list the prompts', async () => (await prompts()).listPrompts);
  define('prompt <name> [key=value...]', 'print a prompt', async () => (await prompts()).getPrompt);
  define('watch', 'print tool changes as they happen', async () => (await import('./commands/watch.js')).watch);
  define('login [server]', 'log in to a server with OAuth', async () => (await servers()).login).option(
    '--no-browser',
    'print the address, and open no browser',
  );
  define('logout [server]', "forget a server's tokens", async () => (await servers()).logout);
  define('serve', 'be one MCP server in front of them all', async () => (await import('./commands/serve.js')).serve)
    .option('--http <port>', 'serve HTTP in place of stdio; 0 takes a free port', wholeNumber(0, 65_535))
    .option('--host <address>', 'the address to listen on (default: loopback)')
    .addOption(new Option('--token <token>', 'the bearer token that HTTP clients must send').env('PATCHBAY_TOKEN'))
    .option('--search', 'offer a search for tools in place of the tools');
  define(
    'run <command...>',
    'send JSON-RPC lines from stdin to a program',
    async () => (await import('./commands/run.js')).run,
  )
    .option('--no-handshake', 'send nothing but the input')
    .showHelpAfterError(QUOTE_THE_COMMAND);
  return program;
}
