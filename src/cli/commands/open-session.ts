import type { CommandSession, LoadMode } from '../session/command-session.js';
import { DaemonSession } from '../daemon/daemon-session.js';
import { type CommonOptions, type Invocation, UsageError } from '../terminal/invocation.js';
import { Sources } from '../sources/sources.js';

/** Uses the daemon if one runs for the command's sources. Otherwise it loads the library and runs the servers here. */
export async function openSession(
  invocation: Invocation,
  options: CommonOptions,
  mode: LoadMode,
): Promise<CommandSession> {
  const sources = new Sources(invocation, options);
  let session: CommandSession | undefined;
  await sources.read(mode === 'followed' ? () => session?.apply(mode) : undefined);
  session =
    (await DaemonSession.open(invocation, options, sources)) ??
    new (await import('../session/local-session.js')).LocalSession(invocation, options, {}, sources);
  await session.starting(session.apply(mode));
  return session;
}

/** For a command that needs at least one server. */
export async function openServers(invocation: Invocation, options: CommonOptions): Promise<CommandSession> {
  return withServers(await openSession(invocation, options, options.refresh ? 'refreshed' : 'cached'));
}

export function withServers<Opened extends CommandSession>(session: Opened): Opened {
  if (session.statuses.length > 0) return session;
  throw new UsageError('No server is configured and enabled.', 'INVALID_CONFIG');
}
