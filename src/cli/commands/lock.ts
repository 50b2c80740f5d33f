import { existsSync } from 'node:fs';
import { DEFAULT_LOCK_PATH } from '../../contracts/lock.js';
import { gatewayHandlers } from '../../gateway/relay/gateway-handlers.js';
import { APPS_EXTENSION } from '../../gateway/session/meta.js';
import type { ClientManagerOptions, LockChange } from '../../index.js';
import { extraIn, type Listings, listServers } from '../../lock/listing.js';
import { changesFrom, writeUpdate } from '../../lock/lock-update.js';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { pathOf } from '../../support/lock-file/json-file.js';
import { itemOf } from '../../support/lock-file/offers.js';
import { oneLine, printable, quoted } from '../../support/text/text.js';
import { LocalSession } from '../session/local-session.js';
import { readLock } from '../sources/locked-servers.js';
import { Sources } from '../sources/sources.js';
import { type CommonOptions, invocation, UsageError } from '../terminal/invocation.js';
import { terminal } from '../terminal/terminal.js';
import { withServers } from './open-session.js';

interface LockFlags extends CommonOptions {
  readonly check?: boolean;
}

const { onElicitation, onSampling, samplingTools, roots, extensions } = gatewayHandlers;
/** Some servers offer more to a client that declares one of these. The keys are stored in the lock. */
const CAPABILITIES: Record<string, ClientManagerOptions> = {
  elicitation: { onElicitation },
  [APPS_EXTENSION]: { extensions },
  roots: { roots },
  sampling: { onSampling, samplingTools },
};

export async function lock({ lock: given = DEFAULT_LOCK_PATH, ...options }: LockFlags): Promise<void> {
  const path = pathOf(given);
  // A file that cannot be used is refused before any server starts.
  if (options.check || existsSync(path)) readLock(path);
  const sources = new Sources(options);
  await sources.read();
  if (!sources.isComplete) {
    throw new UsageError(
      'A lock needs every server. Correct the config, or choose servers with --server.',
      'INVALID_CONFIG',
    );
  }
  const open = async (declared: readonly string[]): Promise<LocalSession> => {
    // A terminal would add elicitation, and the lock must not depend on where it is made.
    const features = Object.assign({ onElicitation: undefined }, ...declared.map((name) => CAPABILITIES[name]));
    const session = new LocalSession(options, features as ClientManagerOptions, sources);
    await session.apply('cached');
    return withServers(session);
  };
  const list = (session: LocalSession, servers?: readonly string[]): Promise<Listings> =>
    session.starting(listServers(session.manager, servers)).finally(() => session.manager.disconnectAll());

  const plain = await open([]);
  const listings = await withExtras(await list(plain), async (declared, servers) =>
    list(await open(declared), servers),
  );
  warnOfUnstableTools(listings);
  const update = { manager: plain.manager, path, listings, hasExtras: true, isPartial: options.server !== undefined };
  const changes = options.check ? changesFrom(update) : await invocation.finish(writeUpdate(update, invocation.signal));
  report(options, given, listings, changes);
}

/** Lists again as a client with all capabilities. A server that then offers more is asked which of them that takes. */
async function withExtras(
  plain: Listings,
  listAs: (declared: readonly string[], servers?: readonly string[]) => Promise<Listings>,
): Promise<Listings> {
  const all = Object.keys(CAPABILITIES);
  const full = await listAs(all);
  const varying = [...full]
    .filter(([server, { entry }]) => extraIn(entry, plain.get(server)!, all))
    .map(([server]) => server);
  const listings = new Map(plain);
  const add = (declared: readonly string[], offered: Listings): void => {
    for (const [server, { entry: offer }] of offered) {
      const listing = listings.get(server)!;
      const { entry } = listing;
      const extra = extraIn(offer, listing, declared);
      const forClientsWith = { ...entry.forClientsWith, [declared.join(' ')]: extra! };
      if (extra) listings.set(server, { ...listing, entry: { ...entry, forClientsWith } });
    }
  };
  if (varying.length > 0) for (const name of all) add([name], await listAs([name], varying));
  add(all, full);
  return listings;
}

/** A tool that differs for every capability does not depend on any of them. */
function warnOfUnstableTools(listings: Listings): void {
  for (const [server, { entry }] of listings) {
    const isUnstable = (tool: string): boolean =>
      Object.keys(CAPABILITIES).every((name) => itemOf(entry.forClientsWith?.[name] ?? {}, 'tools', tool));
    for (const tool of Object.keys(entry.tools ?? {}).filter(isUnstable)) {
      terminal.warn(
        `The tool ${quoted(tool)} of ${quoted(server)} differs at each start, so it will be withheld. Leave it out with "excludeTools".`,
      );
    }
  }
}

function report({ check, json }: LockFlags, path: string, listings: Listings, changes: readonly LockChange[]): void {
  if (json) terminal.json(changes);
  else for (const change of changes) printChange(change);
  const servers = `${listings.size} ${listings.size === 1 ? 'server' : 'servers'}`;
  if (changes.length === 0) return terminal.note(`${path} matches ${servers}.`);
  if (!check) return terminal.note(`Locked ${servers} in ${path}. Review the file, and commit it.`);
  terminal.error(`${path} does not match the servers. To accept the changes, run this again without --check.`);
  invocation.fail();
}

function printChange({ server, path, before, after }: LockChange): void {
  const what = before === undefined ? 'added' : after === undefined ? 'removed' : 'changed';
  terminal.print(`${terminal.paint('bold', oneLine(server))}: ${what} ${oneLine(path) || 'the server'}`);
  if (path === '') return;
  if (before !== undefined) terminal.print(terminal.paint('red', `  - ${printable(stringifyExactly(before))}`));
  if (after !== undefined) terminal.print(terminal.paint('green', `  + ${printable(stringifyExactly(after))}`));
}
