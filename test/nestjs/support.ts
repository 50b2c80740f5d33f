import { Test } from '@nestjs/testing';
import { ClientManager, TenantPool } from 'mcp-patchbay';
import { McpModule, McpTool } from 'mcp-patchbay/nestjs';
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

/** Starts an application whose one tool, `run`, is `method`. `tool` and `options` add to the decorator's and module's. */
export async function startTool(method, tool = {}, options = {}) {
  class Tools {
    @McpTool({ description: 'Runs.', inputSchema: { type: 'object' }, ...tool })
    run(args, call) {
      return method(args, call);
    }
  }
  const imports = [McpModule.forRoot({ confirmation: 'allow', tenants: {}, ...options })];
  const started = await startApp({ imports, providers: [Tools] });
  return { ...started, pool: started.app.get(TenantPool) };
}
