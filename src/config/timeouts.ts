import { hostOfEntry, mayBeClines } from './dialects.js';
import type { EntryFields, ServerOptions } from './fields.js';
import { profileOf } from './hosts.js';

/** The longest timeout that Cline's settings offer. */
const MAX_CLINE_SECONDS = 3600;

const toMilliseconds = (seconds: number | undefined): number | undefined => seconds && Math.ceil(seconds * 1000);

/** An entry's `timeout` and `connectTimeout`, in milliseconds. */
export function timeoutsOf(entry: EntryFields, warn: (problem: string) => void): ServerOptions {
  const inSeconds = (field: string): number | undefined => toMilliseconds(entry.positiveNumber(field));
  // In opencode, `timeout` may be an object with one limit for startup and one for requests.
  const timeouts = entry.objectIfAny('timeout');
  const isForConnecting = !timeouts && entry.profile?.timeout === 'seconds to connect';
  const forCalls = (): number | undefined =>
    timeouts ? timeouts.positiveNumber('request') : (inSeconds('tool_timeout_sec') ?? timeoutOf(entry, warn));
  return {
    timeout: isForConnecting ? undefined : forCalls(),
    connectTimeout:
      inSeconds('startup_timeout_sec') ??
      timeouts?.positiveNumber('startup') ??
      entry.positiveNumber('connectTimeout', 'connectionTimeout', 'startup_timeout_ms') ??
      (isForConnecting ? inSeconds('timeout') : undefined),
  };
}

function timeoutOf(entry: EntryFields, warn: (problem: string) => void): number | undefined {
  const timeout = entry.positiveNumber('timeout');
  // A host that has no such field cannot say what it counts, but the entry may show which host it was copied from.
  const unit = entry.profile?.timeout ?? profileOf(hostOfEntry(entry.written))?.timeout;
  if (timeout === undefined || unit === 'seconds') return toMilliseconds(timeout);
  if (unit === undefined && mayBeClines(entry.written)) {
    if (timeout <= MAX_CLINE_SECONDS && timeout % 1000 !== 0) return toMilliseconds(timeout);
    warn(
      `"timeout" is in seconds in Cline and in milliseconds in Amazon Q and Kiro, and this entry could be from each. ${timeout} is read as milliseconds. Name the host, or remove "autoApprove" and "transportType".`,
    );
  }
  if (timeout >= 1000) return timeout;
  warn(`"timeout" is in milliseconds, but ${timeout} is read as seconds. Write ${toMilliseconds(timeout)}.`);
  return toMilliseconds(timeout);
}
