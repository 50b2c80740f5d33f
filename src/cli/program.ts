import { Argument, Command, Help, Option } from 'commander';
import { HOSTS } from '../config/hosts.js';
import { DEFAULT_LOCK_PATH } from '../contracts/lock.js';
import { PACKAGE_INFO } from '../support/mcp/package-info.js';
import { withHome } from '../support/process/paths.js';
import { acceptsOption, checkOptionUse } from './arguments/option-use.js';
import { choicesOption, collect, secondsAsMs, wholeNumber } from './arguments/option-values.js';
import { COMPLETION_SCRIPTS } from './commands/completion-scripts.js';
import { PROFILES } from './sources/profiles.js';
import { type CommonOptions, QUOTE_THE_COMMAND, QUOTE_THE_DASHES, UsageError } from './terminal/invocation.js';

type CommandAction = (options: CommonOptions, ...operandsAndProgram: unknown[]) => Promise<void>;

const EXAMPLES = `
Examples:
  patchbay tools --profile demo
  patchbay search "add two numbers" --profile demo
  patchbay call get-sum a=2 b=3 --profile demo
  patchbay add browser -- npx -y @playwright/mcp
  patchbay servers --from cursor
  echo '{"id":1,"method":"tools/list"}' | patchbay run "node server.js"`;

const ARGUMENT_FORMS = `
Arguments:
  key=value        converted by the tool's schema; repeat the key for a list
  items[0].sku=a   a path into objects and lists
  key:=json        JSON, as it is
  key@=path        the text of a file, or of stdin for -`;

function createRoot(): Command {
  return new Command('patchbay')
    .description('List, search and call the tools of MCP servers, or serve them all as one.')
    .exitOverride()
    .configureHelp({
      showGlobalOptions: true,
      visibleGlobalOptions(this: Help, command) {
        return Help.prototype.visibleGlobalOptions
          .call(this, command)
          .filter((option) => acceptsOption(command, option));
      },
    })
    .configureOutput({
      // A mistyped option's value may be a secret.
      outputError: (text, write) => write(text.replace(/(unknown option '[^=']*)=.*'/s, "$1'")),
    })
    .addHelpText('after', EXAMPLES)
    .optionsGroup('Where servers come from (else .mcp.json or mcp.json in this folder, else --user):')
    .option('-c, --config <file>', "any MCP host's config file", (path, earlier?: string[]) =>
      collect(withHome(path), earlier),
    )
    .option('--user', 'your own file, for folders that have none')
    .addOption(choicesOption('--from <host>', "a host's usual files", Object.keys(HOSTS)))
    .option('--command <line>', 'a server to start, such as "npx -y some-server"', collect)
    .option('--script <path>', 'a server script', collect)
    .option('--url <url>', 'a remote server', collect)
    .addOption(choicesOption('--profile <name>', 'built-in official servers', Object.keys(PROFILES)))
    .option('-s, --server <name>', 'use only this one of the servers', collect)
    .option('-e, --env <name[=value]>', 'a variable for the --command or --script before it, add and run', collect)
    .option('-H, --header <name:value>', 'a header for the --url before it, and add', collect)
    .option('--input <id=value>', "the value of a config's ${input:id}", collect)
    .optionsGroup('Options:')
    .option('--json', 'print JSON')
    .option('--refresh', 'ask the servers, not the cache')
    .addOption(new Option('--lock [file]', 'the lock file that pins the tools').preset(DEFAULT_LOCK_PATH))
    .option('--timeout <seconds>', 'the longest wait for a silent server', secondsAsMs)
    .addOption(
      new Option('--state-dir <folder>', 'where the cache, logins and trust are kept')
        .env('PATCHBAY_STATE_DIR')
        .argParser(withHome),
    )
    .version(PACKAGE_INFO.version);
}

function addServeOptions(command: Command): void {
  command
    .option('--http <port>', 'serve HTTP in place of stdio; 0 takes a free port', wholeNumber(0, 65_535))
    .option('--host <address>', 'the address to listen on (default: loopback)')
    .option('--token <token>', 'the bearer token that HTTP clients must send (default: PATCHBAY_TOKEN, or a new one)')
    .option('--no-token', 'let every user and program on this machine call, with no token')
    .option('--allow-host <name>', 'a public name that a proxy in front passes on in the Host header', collect)
    .option('--issuer <url>', 'have clients log in at this OAuth authorization server, in place of a token')
    .option('--resource <url>', 'the URL at which clients reach the gateway, with --issuer')
    .option('--scope <scope>', 'a scope that each access token needs, with --issuer', collect)
    .option('--audience <value>', "what an access token's aud must name (default: the --resource)")
    .option('--search', 'offer a search for tools in place of the tools')
    .option('--code', 'offer find_tools and run_code in place of the tools')
    .option('--lazy', 'start each server only when it is called');
  // Both flags set the same value, so the later one would silently override the earlier.
  const given = new Set<string>();
  for (const flag of ['token', 'no-token']) {
    command.on(`option:${flag}`, () => {
      if (given.add(flag).size > 1) throw new UsageError('Give --token or --no-token, but not both.');
    });
  }
}

/** A command's code is loaded only when it runs, so that `--help` and a usage error are instant. */
export function createProgram(): Command {
  const program = createRoot();
  const typed: [string, string][] = [];
  for (const option of program.options.filter(({ required }) => required)) {
    program.on(`option:${option.name()}`, (text: string) => typed.push([option.attributeName(), text]));
  }
  /** `load` imports the module whose function `name` runs the command. */
  const define = <Module>(usage: string, load: () => Promise<Module>, name: keyof Module, description = ''): Command =>
    program
      .command(usage, { hidden: usage.startsWith('__') })
      .description(description)
      .action(async function (this: Command) {
        const options = { ...this.optsWithGlobals(), typed };
        checkOptionUse(this, options);
        await ((await load())[name] as CommandAction)(options, ...this.processedArgs, program);
      });
  const servers = () => import('./commands/servers.js');
  const tools = () => import('./commands/tools.js');
  const resources = () => import('./commands/resources.js');
  const prompts = () => import('./commands/prompts.js');
  const daemon = () => import('./commands/up.js');
  const edit = () => import('./commands/edit.js');
  const completion = () => import('./commands/completion.js');
  const save = new Option('--save <folder>', 'write images, audio and binary resources there').argParser(withHome);
  const allowUnknown = new Option('--allow-unknown', 'send arguments that the server does not list');
  const all = new Option('--all', 'whatever its sources');
  const limit = new Option('-n, --limit <count>', 'the most results').argParser(wholeNumber(1, 10_000)).default(5);
  const idle = new Option('--idle <seconds>', 'end after this long with no command (default: 3600)');
  const revoke = new Option('--revoke', 'withdraw that trust');
  const noBrowser = new Option('--no-browser', 'print the address, and open no browser');
  const shell = new Argument('<shell>').choices(Object.keys(COMPLETION_SCRIPTS));

  define('servers', servers, 'listServers', 'connect to each server and show its state');
  define('tools [name]', tools, 'listTools', "list all tools or one server's, or describe a tool");
  define('search <query...>', tools, 'searchTools', 'find tools by what they do').addOption(limit);
  define('call <tool> [key=value...]', () => import('./commands/call.js'), 'call', 'call a tool')
    .option('--args <json>', 'the arguments as a JSON object, or - for stdin', collect)
    .addOption(allowUnknown)
    .addOption(save)
    .addHelpText('after', ARGUMENT_FORMS)
    .showHelpAfterError("Give a tool's arguments as key=value, or as JSON with --args.");
  define('types', () => import('./commands/types.js'), 'types', "print the tools' types as TypeScript")
    .option('--check <file>', 'print nothing, and fail if the servers no longer match this file')
    .option('--big-integers', 'type integers as number | bigint');
  define(
    'lock',
    () => import('./commands/lock.js'),
    'lock',
    `pin the tools and prompts in ${DEFAULT_LOCK_PATH}`,
  ).option('--check', 'leave the file as it is, and fail if the servers no longer match it');
  define('resources', resources, 'listResources', 'list the resources and their templates');
  define('read <uri>', resources, 'readResource', 'print a resource').addOption(save);
  define('prompts', prompts, 'listPrompts', 'list the prompts');
  define('prompt <name> [key=value...]', prompts, 'getPrompt', 'print a prompt')
    .addOption(allowUnknown)
    .addOption(save);
  define('watch', tools, 'watch', 'print tool changes as they happen');
  define('up', daemon, 'up', 'keep the servers running between commands').addOption(idle.argParser(secondsAsMs));
  define('status', daemon, 'status', 'show what "up" keeps running').addOption(all);
  define('down', daemon, 'down', 'end what "up" keeps running').addOption(all);
  define('__daemon', () => import('./daemon/daemon.js'), 'runDaemon');
  define('add <name> <url-or-command...>', edit, 'add', 'save a server in a config file')
    .option('--literal', 'save a value that looks like a credential, but is none')
    .usage('[options] <name> <url>\n       patchbay add [options] <name> -- <command...>')
    .showHelpAfterError(
      `Give a URL, or -- and then the command: patchbay add <name> -- npx -y some-server\n${QUOTE_THE_DASHES}`,
    );
  define('remove <name>', edit, 'remove', 'take a server out of a config file');
  define('trust', () => import('./commands/trust.js'), 'trust', "let this folder's config file be used").addOption(
    revoke,
  );
  define('login [server]', servers, 'login', 'log in to a server with OAuth').addOption(noBrowser);
  define('logout [server]', servers, 'logout', "forget a server's tokens");
  addServeOptions(
    define('serve', () => import('./commands/serve.js'), 'serve', 'be one MCP server in front of them all'),
  );
  define('run <command...>', () => import('./commands/run.js'), 'run', 'send JSON-RPC lines from stdin to a program')
    .option('--no-handshake', 'send nothing but the input')
    .showHelpAfterError(QUOTE_THE_COMMAND);
  define(
    'completion',
    completion,
    'printScript',
    'print the script that completes commands, servers and tools',
  ).addArgument(shell);
  define('__complete <shell> <line> [replaced]', completion, 'complete');
  for (const command of program.commands.filter((one) => ['search', 'serve'].includes(one.name()))) {
    command
      .option('--embeddings <url>', "also search by meaning, with an endpoint that has OpenAI's embeddings API")
      .option('--embedding-model <name>', 'the model at that endpoint');
  }
  return program;
}
