import { isDeepStrictEqual, types } from 'node:util';
import { isContainer } from '../support/json/map-leaves.js';
import type { ServerSettings } from './settings.js';

/**
 * How far two settings of a server differ, from the least to the most. Functions and instances cannot be compared, and
 * an application makes new ones for settings that nobody has touched.
 */
const CHANGES = ['none', 'host-settings', 'credential-functions', 'live-objects', 'data'] as const;
export type SettingsChange = (typeof CHANGES)[number];

/** The settings that the host reads at each use, and that a session does not depend on. */
const HOST_SETTINGS = /^(\.config)?\.(description|disabled|retryTools|timeout|connectTimeout)$/;
/** The functions that a session calls whenever it needs credentials. */
const CREDENTIAL_FUNCTIONS = ['.config.headers', '.config.oauth.assertion'];
const COLLECTIONS = [Array, Map, Set, Headers, URLSearchParams];

const isPlain = (value: object): boolean => [Object.prototype, null].includes(Object.getPrototypeOf(value));

/** A server that is not connected has no session to keep, and starts afresh under new host settings. */
export function compareSettings(before: ServerSettings, after: ServerSettings, isConnected: boolean): SettingsChange {
  const found = new Set<SettingsChange>();
  const compared = new Map<object, object>();
  const compare = (old: unknown, fresh: unknown, path: string): unknown => {
    if (Object.is(old, fresh)) return;
    if (isConnected && HOST_SETTINGS.test(path)) return isDeepStrictEqual(old, fresh) || found.add('host-settings');
    if (typeof old === 'function' && typeof fresh === 'function')
      return found.add(CREDENTIAL_FUNCTIONS.includes(path) ? 'credential-functions' : 'live-objects');
    if (!isContainer(old) || !isContainer(fresh)) return found.add('data');
    if (compared.get(old) === fresh) return;
    compared.set(old, fresh);
    if (!(isPlain(old) && isPlain(fresh)) && old.constructor !== fresh.constructor) return found.add('data');
    if (types.isDate(old) || types.isRegExp(old) || ArrayBuffer.isView(old))
      return isDeepStrictEqual(old, fresh) || found.add('data');
    const [oldMembers, freshMembers] = [membersOf(old), membersOf(fresh)];
    if (!oldMembers || !freshMembers) return found.add('live-objects');
    for (const key of Object.keys({ ...oldMembers, ...freshMembers })) {
      // Elsewhere `undefined` counts as left out, but here it removes an inherited variable.
      if (path === '.config.env' && key in oldMembers !== key in freshMembers) found.add('data');
      compare(oldMembers[key], freshMembers[key], `${path}.${key}`);
    }
  };
  compare(before, after, '');
  return CHANGES.findLast((change) => found.has(change)) ?? 'none';
}

/** `undefined` for an instance whose state may be private, such as a server or a token provider. */
function membersOf(value: object): Record<string, unknown> | undefined {
  if (value instanceof URL) return { href: value.href };
  if (COLLECTIONS.some((kind) => value instanceof kind))
    return Object.fromEntries([...(value as Iterable<unknown>)].entries());
  return isPlain(value) ? (value as Record<string, unknown>) : undefined;
}
