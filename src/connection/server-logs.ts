import type { Subject } from 'rxjs';
import type { ServerLog } from '../contracts/events.js';
import { LOG_LEVELS } from '../contracts/protocol.js';
import { type Caller, runAs } from '../protocol/caller.js';
import { notify } from '../protocol/server-messages.js';
import { isDeeperThan } from './repair.js';
import type { ServerContext } from './server-context.js';

/** Hands a server's log message, without its secrets, to the stream and to the request that it is surely about. */
export function deliverLog(
  { name, secrets, environment, settings, logger }: ServerContext,
  entry: Omit<ServerLog, 'server'>,
  owner: Caller | undefined,
  logs$: Subject<ServerLog>,
): void {
  const { onLog, logLevel } = owner?.options ?? {};
  if (!(onLog ?? logs$.observed) || isDeeperThan(entry, environment.limits.maxSchemaDepth)) return;
  const log = { server: name, ...secrets.redactWithin(entry) };
  // A level that the protocol does not have is let through.
  const reaches = (least = settings.config.logLevel): boolean =>
    !LOG_LEVELS.slice(0, LOG_LEVELS.indexOf(least ?? 'debug')).includes(entry.level);
  if (reaches()) runAs(owner, () => logs$.next(log));
  if (onLog && reaches(logLevel)) notify(owner, 'onLog', logger, () => onLog(log));
}
