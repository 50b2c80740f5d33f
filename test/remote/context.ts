import { onTestFinished } from 'vitest';
import { DEFAULT_LIMITS } from '../../src/contracts/limits.js';
import { MemoryStore } from '../../src/index.js';
import { SecretSet } from '../../src/support/secrets/secrets.js';
import { recordingLogger } from '../support/index.js';

export const contextOf = (config) => ({
  name: 'bare',
  signal: new AbortController().signal,
  logger: recordingLogger().logger,
  limits: DEFAULT_LIMITS,
  secrets: new SecretSet(config),
  store: new MemoryStore(),
  withoutTimeouts: (work) => work(),
});

/** Starts a plugin's transport with no manager, and records all that it reports. */
export async function startTransport(plugin, config, overrides = {}) {
  const { logger, warnings } = recordingLogger();
  const context = { ...contextOf(config), logger, ...overrides };
  const transport = await plugin.create({ type: plugin.type, ...config }, context);
  const received = [];
  const errors = [];
  const waiting = new Map();
  transport.onmessage = (message, extra) => {
    received.push({ message, extra });
    if (!message.method) waiting.get(message.id)?.(message);
  };
  transport.onerror = (error) => errors.push(error);
  onTestFinished(() => transport.close());
  await transport.start();
  /** Sends a request, and resolves to its response. */
  const ask = (message, options?) =>
    new Promise((resolve, reject) => {
      waiting.set(message.id, resolve);
      transport.send(message, options).catch(reject);
    });
  return { transport, ask, received, errors, warnings };
}

export const requestOf = (id, method, params = {}) => ({ jsonrpc: '2.0', id, method, params });
export const callOf = (id, text = 'hello') => requestOf(id, 'tools/call', { name: 'echo', arguments: { text } });
export const cancelOf = (requestId) => ({ jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId } });
