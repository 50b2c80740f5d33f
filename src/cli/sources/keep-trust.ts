import { dirname } from 'node:path';
import { workspaceOf } from '../../config/dialects.js';
import { type WrittenServer, writtenServers } from '../../config/written.js';
import type { CommonOptions } from '../terminal/invocation.js';
import type { Terminal } from '../terminal/terminal.js';
import { TrustStore } from './trust-store.js';

interface Edit {
  readonly path: string;
  /** The server that is added or removed. */
  readonly name: string;
  readonly before: string;
  readonly after: string;
}

/** The entry that the user has typed is trusted, and the others are as trusted as they were. */
export async function keepTrust(terminal: Terminal, options: CommonOptions, edit: Edit): Promise<void> {
  const { path, name } = edit;
  const workspace = /[\\/]config[\\/]mcporter\.json$/.test(path) ? dirname(dirname(path)) : workspaceOf(path);
  const store = new TrustStore(terminal, options, workspace);
  const standingOf = await store.standings({ path });
  const before = await writtenServers(path, edit.before, { workspace });
  const after = await writtenServers(path, edit.after, { workspace });
  const trusted = new Set(before.filter((server) => standingOf(server) === 'trusted').map((server) => server.name));
  // The defaults of a stranger's inputs would become part of the new entry.
  const isTyped = (server: WrittenServer): boolean =>
    server.name === name && (!server.context.inputs || trusted.size > 0);
  await store.revoke([path], name);
  // An edit can change the dialect that the file is taken for, and with it how another entry stands.
  const kept = after.filter((server) => trusted.has(server.name) && standingOf(server) !== 'trusted');
  await store.trust(path, [...kept, ...after.filter(isTyped)]);
}
