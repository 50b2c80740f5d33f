import { join } from 'node:path';
import { nodeServer, projectRoot, recordingLogger, textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';

export const SERVER = join(projectRoot, 'test/stdio/server.mjs');

/** A manager with one server, by default `server.mjs`. */
export async function connected(config: object = {}, options = {}) {
  const { logger, entries } = recordingLogger();
  const manager = testManager({ logger, ...options });
  await manager.connectServer('awkward', { ...nodeServer(SERVER), ...config });
  const call = async (tool, args = {}) => textOf(await manager.executeTool(tool, args));
  return { manager, call, logged: () => entries.map(({ message }) => message).join('\n') };
}
