import type { BaseSession, LoadMode } from '../session/base-session.js';
import { RemoteSession } from '../daemon/remote-session.js';
import { type CommonOptions, type Invocation, UsageError } from '../terminal/invocation.js';
import { Sources } from '../sources/sources.js';

/** The command's servers: those that `patchbay up` keeps for its sources, or else its own. Only these load the library. */
export async function openSession(
  invocation: Invocation,
  options: CommonOptions,
  mode: LoadMode,
): Promise<BaseSession> {
  const sources = new Sources(invocation, options);
  let session: BaseSession | undefined;
  await sources.read(mode === 'followed' ? () => session?.apply(mode) : undefined);
  session =
    (await RemoteSession.open(invocation, options, sources)) ?? (await ownSession(invocation, options, sources));
  await session.starting(session.apply(mode));
  return session;
}

/** For a command that needs at least one server. */
export async function openServers(invocation: Invocation, options: CommonOptions): Promise<BaseSession> {
  return withServers(await openSession(invocation, options, options.refresh ? 'refreshed' : 'cached'));
}

export function withServers<Session extends BaseSession>(session: Session): Session {
  if (session.statuses.length > 0) return session;
  throw new UsageError('No server is configured and enabled.', 'INVALID_CONFIG');
}

async function ownSession(invocation: Invocation, options: CommonOptions, sources: Sources): Promise<BaseSession> {
  const [{ Session }, { embeddingSearchOf }] = await Promise.all([
    import('../session/session.js'),
    import('../session/manager-options.js'),
  ]);
  return new Session(invocation, options, { search: embeddingSearchOf(options, { background: false }) }, sources);
}
