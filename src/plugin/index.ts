// `mcp-patchbay/plugin`: all that the built-in plugins import from the package. Every name is public API, and is listed
// in docs/plugins.md. Each command loads this module, so it must not load winston, inversify or rxjs.

export type * from '../contracts/public-types.js';

// Errors
export { droppedMessage, messageOf, NotDeliveredError, PatchbayError } from '../contracts/errors.js';
export { failedResponse } from '../contracts/transport.js';

// JSON
export { printData } from '../support/json/deep-json.js';
export { isIntegerDigits, parseMessage, stringifyExactly, withBigInts } from '../support/json/exact-json.js';
export { hashOf, isRecord, jsonOrNothing } from '../support/json/json.js';
export { countValues } from '../support/json/count-values.js';

// Text, secrets and logs
export { type PluginLogger, pluginLogger } from '../support/logging/loggers.js';
export { SecretSet } from '../support/secrets/secrets.js';
export { matchesAny } from '../support/text/glob.js';
export { oneLine, printable, quoted, truncate } from '../support/text/text.js';

// Tools
export { localNameOf } from '../support/mcp/providers.js';
export { matchesSelector, SELECTOR_RULES } from '../support/mcp/selectors.js';

// Waiting
export { KeyedQueue } from '../support/async/keyed-queue.js';
export { paceReading } from '../support/budget/paced-reading.js';
export { forEachInSlices, nextFreeTurn } from '../support/async/slices.js';
export { backoffMs, MAX_TIMER_MS, onAbort, settledWithin, untilAborted } from '../support/async/waiting.js';

// Options
export { checkOptions, type Rule, rules, type Rules, type RuleTable } from '../support/options/check.js';
export { findConfigProblem, OAUTH_RULES } from '../support/options/tables.js';
export { withHome } from '../support/process/paths.js';

// Storage
export { type RecordFormat, Records } from '../support/storage/records.js';
export { retryWhileBusy } from '../support/storage/busy-files.js';
export { storeOfTenant } from '../support/storage/tenant-store.js';

// Transports
export { DEFAULT_LIMITS } from '../contracts/limits.js';
export { isResponse } from '../contracts/protocol.js';
export { LineSplitter } from '../rpc/line-splitter.js';
export { RequestTable } from '../rpc/request-table.js';
export { routingHeaders } from '../support/mcp/headers.js';
export { PACKAGE_INFO } from '../support/mcp/package-info.js';
export { childEnvironment } from '../support/process/child-environment.js';
export { startProcess } from '../support/process/start-process.js';
export type { StartedProcess } from '../support/platform/platform.js';
export { callerKey } from '../support/secrets/caller-key.js';
