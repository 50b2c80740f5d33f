import { dirname } from 'node:path';
import { workspaceOf } from '../../config/dialects.js';
import { type WrittenServer, writtenServers } from '../../config/written.js';
import type { CommonOptions } from '../terminal/invocation.js';
import { TrustStore } from './trust-store.js';

interface ConfigEdit {
  readonly path: string;
  /** The server that is added or removed. */
  readonly name: string;
  readonly before: string;
  readonly after: string;
}

/** After `add` or `remove`: trusts the entry that the user typed, and leaves the trust of the others unchanged. */
export async function keepTrust(options: CommonOptions, edit: ConfigEdit): Promise<void> {
  const { path, name } = edit;
  const workspace = /[\\/]config[\\/]mcporter\.json$/.test(path) ? dirname(dirname(path)) : workspaceOf(path);
  const store = new TrustStore(options, workspace);
  const statusOf = await store.readStatuses({ path });
  const before = await writtenServers(path, edit.before, { workspace });
  const after = await writtenServers(path, edit.after, { workspace });
  const trusted = new Set(before.filter((server) => statusOf(server) === 'trusted').map((server) => server.name));
  // The file's input defaults apply to the new entry too, so it is not trusted if the file is wholly untrusted.
  const isTyped = (server: WrittenServer): boolean =>
    server.name === name && (!server.context.inputs || trusted.size > 0);
  await store.revoke([path], name);
  // An edit can change the file's detected dialect, which would make other entries count as changed.
  const kept = after.filter((server) => trusted.has(server.name) && statusOf(server) !== 'trusted');
  await store.trust(path, [...kept, ...after.filter(isTyped)]);
}
