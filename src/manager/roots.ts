import type { Environment } from '../connection/server-context.js';
import { PatchbayError } from '../contracts/errors.js';
import type { Roots } from '../contracts/handlers.js';
import { copyJson, isRecord } from '../support/json/json.js';
import type { ServerTable } from './server-table.js';

/** Replaces a manager's roots. A server that another manager runs, such as a shared one, keeps that manager's. */
export function setRoots(roots: Roots, environment: Environment, servers: ServerTable): void {
  servers.assertOpen();
  const isRoot = (root: unknown): boolean =>
    isRecord(root) && typeof root.uri === 'string' && root.uri.startsWith('file://');
  if (typeof roots !== 'function' && !(Array.isArray(roots) && roots.every(isRoot))) {
    throw new PatchbayError(
      'INVALID_ARGUMENTS',
      'Roots are a list of { uri, name? } with file:// URIs, or a function that gives one.',
    );
  }
  Object.assign(environment.features, { roots: copyJson(roots) });
  for (const { connection } of servers.entries) {
    if (connection.server.environment === environment) connection.lifecycle.current?.session?.rootsChanged?.();
  }
}
