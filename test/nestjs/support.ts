import { Test } from '@nestjs/testing';
import { ClientManager } from 'mcp-patchbay';
import { onTestFinished } from 'vitest';
import { fixture, nodeServer } from '../support/index.js';

export const fastServer = (more) => nodeServer(fixture('fast-server.mjs'), [], more);

/** Starts a Nest application, which is closed when the test ends. `logs` holds what reached Nest's logger. */
export async function startApp(metadata, adjust = (builder) => builder) {
  const logs = [];
  const levels = ['log', 'warn', 'error', 'debug'];
  const logger = Object.fromEntries(
    levels.map((level) => [level, (...parts) => logs.push(`${level} ${parts.at(-1)}: ${parts[0]}`)]),
  );
  const app = await adjust(Test.createTestingModule(metadata)).setLogger(logger).compile();
  await app.init();
  onTestFinished(() => app.close());
  return { app, logs, manager: app.get(ClientManager) };
}
