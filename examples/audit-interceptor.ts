// An audit trail of every request that a caller sends: who asked which server for what, and how it ended.
import { createClientManager, type Interceptor, PatchbayError } from 'mcp-patchbay';
import { officialServer } from './helpers.js';

const audit: Interceptor = async ({ method, params, server, context }, next) => {
  const { user } = context as { user: string };
  // The name or URI only: arguments may hold secrets.
  const record = (outcome: string): void =>
    console.log(JSON.stringify({ user, server, method, subject: params.name ?? params.uri, outcome }));
  try {
    const result = await next();
    record(result.isError ? 'tool-error' : 'ok');
    return result;
  } catch (error) {
    record(error instanceof PatchbayError ? error.code : 'failed');
    throw error;
  }
};

const manager = createClientManager({ confirmation: 'allow', interceptors: [audit] });
try {
  await manager.connectServer('everything', { script: officialServer('everything') });
  const context = { user: 'user-17' };
  await manager.executeTool('echo', { message: 'Hello.' }, { context });
  await manager.getPrompt('simple-prompt', {}, { context });
  await manager.executeTool('trigger-long-running-operation', { steps: 1 }, { context, timeout: 100 }).catch(() => {});
} finally {
  await manager.close();
}
