import type { Subject } from 'rxjs';
import type { ServerLog } from '../contracts/events.js';
import { LOG_LEVELS } from '../contracts/protocol.js';
import { type Caller, runAs } from '../protocol/request.js';
import { runCallback } from '../protocol/server-messages.js';
import { inWantedForm, stringifyExactly } from '../support/json/exact-json.js';
import { oneLine, truncate } from '../support/text/text.js';
import { isDeeperThan } from './repair.js';
import type { ServerContext } from './server-context.js';

const MAX_LINE_LENGTH = 4000;
/** Winston's level for each MCP level. The rest are `info`. */
const LOGGER_LEVELS = new Map([
  ['debug', 'debug'],
  ['warning', 'warn'],
  ...['error', 'critical', 'alert', 'emergency'].map((level) => [level, 'error'] as const),
]);

/**
 * Passes a server's log message, with secrets removed, to `logs$` and to the `onLog` of the caller that caused it. On a
 * shared server, a message with no known caller goes to the operator's logger.
 */
export function deliverLog(
  { name, secrets, settings, logger, limits, isShared, manager }: ServerContext,
  entry: Omit<ServerLog, 'server'>,
  owner: Caller | undefined,
  logs$: Subject<ServerLog>,
): void {
  const { onLog, logLevel } = owner?.options ?? {};
  const isForOperator = isShared && !owner;
  if (!(onLog || isForOperator || logs$.observed) || isDeeperThan(entry, limits.maxSchemaDepth)) return;
  const log = { server: name, ...secrets.redactWithin(entry) };
  // A level that the protocol does not have passes every filter.
  const reaches = (least = settings.config.logLevel): boolean =>
    !LOG_LEVELS.slice(0, LOG_LEVELS.indexOf(least ?? 'debug')).includes(entry.level);
  if (reaches()) runAs(owner, () => logs$.next(inWantedForm(log, manager.bigIntegers)));
  // Outside any caller's async context, from which a logger may take a user's name.
  if (isForOperator && reaches())
    runAs(undefined, () => logger.log(LOGGER_LEVELS.get(log.level) ?? 'info', lineOf(log)));
  if (onLog && reaches(logLevel))
    runCallback(owner, 'onLog', logger, () => onLog(inWantedForm(log, owner?.wantsBigIntegers)));
}

function lineOf({ logger, data }: ServerLog): string {
  const text = typeof data === 'string' ? data : stringifyExactly(data ?? null);
  return oneLine(truncate(logger === undefined ? text : `${logger}: ${text}`, MAX_LINE_LENGTH));
}
