import { DaemonSession } from '../daemon/daemon-session.js';
import type { CommandSession, LoadMode } from '../session/command-session.js';
import { Sources } from '../sources/sources.js';
import { type CommonOptions, UsageError } from '../terminal/invocation.js';

/**
 * Uses the daemon if one runs for the command's sources. Otherwise it loads the library and runs the servers here, as it
 * does with a lock, by which the daemon's servers were not checked.
 */
export async function openSession(options: CommonOptions, mode: LoadMode, listsOnly = false): Promise<CommandSession> {
  const sources = new Sources(options, listsOnly && mode === 'cached');
  let session: CommandSession | undefined;
  await sources.read(mode === 'followed' ? () => session?.apply(mode) : undefined);
  session =
    (sources.lock ? undefined : await DaemonSession.open(options, sources)) ??
    new (await import('../session/local-session.js')).LocalSession(options, {}, sources);
  await session.starting(session.apply(mode));
  return session;
}

/** For a command that needs at least one server. With `listsOnly`, it asks only what a lock file can answer. */
export async function openServers(options: CommonOptions, { listsOnly = false } = {}): Promise<CommandSession> {
  return withServers(await openSession(options, options.refresh ? 'refreshed' : 'cached', listsOnly));
}

export function withServers<Opened extends CommandSession>(session: Opened): Opened {
  if (session.statuses.length > 0) return session;
  throw new UsageError('No server is configured and enabled.', 'INVALID_CONFIG');
}
