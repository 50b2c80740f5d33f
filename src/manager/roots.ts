import { PatchbayError } from '../contracts/errors.js';
import type { ClientFeatures, Roots } from '../contracts/handlers.js';
import { copyJson, isRecord } from '../support/json/json.js';
import type { ServerTable } from './server-table.js';

/** Replaces a manager's roots. A server that another manager runs, such as a shared one, keeps that manager's. */
export function setRoots(roots: Roots, features: ClientFeatures, servers: ServerTable): void {
  servers.assertOpen();
  const isRoot = (root: unknown): boolean =>
    isRecord(root) && typeof root.uri === 'string' && root.uri.startsWith('file://');
  if (typeof roots !== 'function' && !(Array.isArray(roots) && roots.every(isRoot))) {
    throw new PatchbayError(
      'INVALID_ARGUMENTS',
      'Roots are a list of { uri, name? } with file:// URIs, or a function that gives one.',
    );
  }
  Object.assign(features, { roots: copyJson(roots) });
  for (const { connection } of servers.entries) {
    if (connection.server.features === features) connection.lifecycle.current?.session?.rootsChanged?.();
  }
}
