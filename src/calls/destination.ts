import type { ServerContext } from '../connection/server-context.js';
import { hashOf } from '../support/json/json.js';
import { SERVER_RULES } from '../support/options/tables.js';
import { withoutCredentials } from '../support/secrets/secret-rules.js';

/** Config fields that are left out: settings of the host, and those that are already in the address. */
const OTHER_FIELDS = new Set([...Object.keys(SERVER_RULES), 'type', 'command', 'args', 'url', 'baseUrl']);
const MAX_DEPTH = 8;

const destinations = new WeakMap<ServerContext, string>();

/**
 * A server's "destination": a hash of the settings, other than its address, that decide which program or account a call
 * reaches. Those are the working folder, variables, headers and a plugin's own fields. Credentials are left out, so
 * that they can be rotated.
 */
export function destinationOf(server: ServerContext): string {
  let destination = destinations.get(server);
  if (destination === undefined) {
    const { config, identity } = server.settings;
    const fields = Object.entries(config).filter(([field]) => !OTHER_FIELDS.has(field));
    destination = hashOf(settingsIn({ ...Object.fromEntries(fields), ...identity }, '', MAX_DEPTH) ?? {});
    destinations.set(server, destination);
  }
  return destination;
}

/**
 * `undefined` for a value that would differ in another process, such as a function or an instance, or that is empty.
 */
function settingsIn(value: unknown, name: string, depth: number): unknown {
  if (typeof value === 'string' || value instanceof URL) return withoutCredentials(name, String(value));
  if (typeof value === 'function' || typeof value === 'symbol') return undefined;
  if (typeof value !== 'object' || value === null) return value;
  if (depth === 0) return undefined;
  const isList = Array.isArray(value);
  const isPlain = [Object.prototype, null].includes(Object.getPrototypeOf(value)) && !('connect' in value);
  if (!isList && !isPlain && value !== process.env) return undefined;
  const members = Object.entries(value)
    .map(([key, member]) => [key, settingsIn(member, isList ? name : key, depth - 1)])
    .filter(([, member]) => member !== undefined);
  return members.length > 0 ? Object.fromEntries(members) : undefined;
}
