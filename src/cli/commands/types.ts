import { readTextFile } from '../../config/text-file.js';
import { PatchbayError } from '../../contracts/errors.js';
import type { RegisteredTool } from '../../index.js';
import { compareModules } from '../../schema/printing/compare-modules.js';
import { printToolsModule } from '../../schema/printing/tools-module.js';
import { isRecord } from '../../support/json/json.js';
import { withHome } from '../../support/process/paths.js';
import type { CommandSession } from '../session/command-session.js';
import { someNames } from '../terminal/content.js';
import { asUsageError, type CommonOptions, invocation } from '../terminal/invocation.js';
import { terminal } from '../terminal/terminal.js';
import { openServers } from './open-session.js';

interface TypesOptions extends CommonOptions {
  readonly check?: string;
  readonly bigIntegers?: boolean;
}

const MAX_FILE_BYTES = 64 * 2 ** 20;
/** Schema keywords that are never redacted, since that would change the type. */
const STRUCTURE = new Set(['type', 'required', '$ref', '$id', '$anchor']);

export async function types(options: TypesOptions): Promise<void> {
  const { check: path } = options;
  const saved =
    path === undefined
      ? undefined
      : await readTextFile(withHome(path), { maxBytes: MAX_FILE_BYTES }).catch(asUsageError);
  // A terminal would declare elicitation, for which some servers list more tools than they do in a build.
  if (options.lock !== undefined) terminal.reserveStdin();
  // The cache could hide a change, so it is never used.
  const session = await openServers(
    { ...options, refresh: options.refresh ?? options.lock === undefined },
    { listsOnly: true },
  );
  const tools = await session.listing(session.run('listTools'));
  if (session.statuses.some(({ state }) => state === 'failed')) {
    throw new PatchbayError('CONNECT_FAILED', 'The types need every server. Choose those that work with --server.');
  }
  const current = printToolsModule(
    tools.map((tool) => withoutSecrets(tool, session)),
    { bigIntegers: options.bigIntegers },
  );
  if (saved === undefined) return terminal.write(current);

  const { differsElsewhere, ...names } = compareModules(saved, current);
  const lines = Object.entries(names).flatMap(([what, list]) => (list.length > 0 ? `${what}: ${someNames(list)}` : []));
  if (lines.length === 0 && !differsElsewhere) return terminal.note(`${path} matches the servers.`);
  if (lines.length === 0) lines.push('changed: the declarations outside the interface');
  terminal.error([`${path} does not match the servers. Print it again with "patchbay types".`, ...lines].join('\n'));
  invocation.fail();
}

/** The module is meant to be committed. Choices that hold a secret are left out, which widens their type. */
function withoutSecrets(tool: RegisteredTool, session: CommandSession): RegisteredTool {
  const restore = (original: unknown, redacted: unknown, key: string): unknown => {
    if (original === redacted) return original;
    if (key === 'default' || key === 'examples') return redacted;
    if (key === 'enum' || key === 'const') return undefined;
    if (!isRecord(original) && STRUCTURE.has(key)) return original;
    if (Array.isArray(original))
      return original.map((item, index) => restore(item, (redacted as unknown[])[index], key));
    if (!isRecord(original) || !isRecord(redacted)) return redacted;
    const entries = Object.entries(original).map(([name, part]) => [name, restore(part, redacted[name], name)]);
    return Object.fromEntries(entries.filter(([, part]) => part !== undefined));
  };
  return restore(tool, session.redacted(tool), '') as RegisteredTool;
}
