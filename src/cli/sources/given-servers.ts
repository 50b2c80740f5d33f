import type { ServerConfig } from '../../contracts/config.js';
import { withHome } from '../../support/process/paths.js';
import { identifyScript } from '../../support/process/script.js';
import { parseEnvOptions, parseHeaderOptions } from '../arguments/pairs.js';
import { nameOfCommand, parseServerCommand } from '../arguments/server-command.js';
import { asUsageError, type CommonOptions, UsageError } from '../terminal/invocation.js';
import { stateDirOf } from './own-files.js';
import { PROFILES } from './profiles.js';

type NamedConfig = [name: string, config: ServerConfig];
type ServerOption = 'script' | 'command' | 'url';

interface GivenServer {
  readonly option: ServerOption;
  readonly target: string;
  /** Its `--env` or `--header` options. */
  readonly values: string[];
}

/** The servers of `--script`, `--command`, `--url` and `--profile`, each with a suggested name. */
export function givenServers(options: CommonOptions): NamedConfig[] {
  const programs = withOwnValues(options, ['script', 'command'], 'env');
  return [
    ...programs.filter(({ option }) => option === 'script').map(scriptServer),
    ...programs.filter(({ option }) => option === 'command').map(commandServer),
    ...withOwnValues(options, ['url'], 'header').map(urlServer),
    ...[...new Set(options.profile)].flatMap((name) => Object.entries(PROFILES[name]?.(stateDirOf(options)) ?? {})),
  ];
}

/**
 * Assigns each `--header` or `--env` only to the server before it, since it may be a credential. A single server gets
 * them all. `--url a --url b --header x` is refused, since the header could be meant for both.
 */
function withOwnValues(
  options: CommonOptions,
  serverOptions: readonly ServerOption[],
  valueOption: 'header' | 'env',
): GivenServer[] {
  const leading: string[] = [];
  const servers: GivenServer[] = [];
  let values = leading;
  for (const [name, text] of options.typed ?? []) {
    const option = serverOptions.find((one) => one === name);
    if (name === valueOption) values.push(text);
    if (!option) continue;
    const target = option === 'script' ? scriptOf(text).id : text;
    const sameScript =
      option === 'script' ? servers.find((one) => one.option === option && one.target === target) : undefined;
    values = sameScript?.values ?? [];
    if (!sameScript) servers.push({ option, target, values });
  }
  if (servers.length <= 1) return servers.map((server) => ({ ...server, values: [...leading, ...server.values] }));
  const followsBare = servers.some(
    (server, index) => server.values.length > 0 && servers[index - 1]?.values.length === 0,
  );
  if (leading.length === 0 && !followsBare) return servers;
  const flags = serverOptions.map((option) => `--${option}`).join(' or ');
  throw new UsageError(
    `It is unclear which server each --${valueOption} is for. Put it after its own ${flags}, once for each server ` +
      'that needs it, and put the servers that need none last.',
  );
}

function scriptServer({ target, values }: GivenServer): NamedConfig {
  return [scriptOf(target).name, { script: target, env: parseEnvOptions(values) }];
}

function commandServer({ target, values }: GivenServer): NamedConfig {
  const parsed = parseServerCommand([target], '--command "node server.js"');
  const { command, args, assignments } = parsed;
  const env = parseEnvOptions([...values, ...assignments]);
  return [nameOfCommand(parsed), { command: withHome(command), args: args.map(withHome), env }];
}

/** The id is the real path, so that two spellings of one script are one server. */
export function scriptOf(path: string): { id: string; name: string } {
  try {
    return identifyScript(path);
  } catch (error) {
    return asUsageError(error);
  }
}

function urlServer({ target, values }: GivenServer): NamedConfig {
  const { protocol = '', hostname = '' } = URL.parse(target) ?? {};
  if (/^(http|ws)s?:$/.test(protocol)) return [hostname, { url: target, headers: parseHeaderOptions(values) }];
  throw new UsageError('--url must start with http://, https://, ws:// or wss://.');
}
