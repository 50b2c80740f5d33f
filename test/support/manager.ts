import { createClientManager, TenantPool } from 'mcp-patchbay';
import { onTestFinished } from 'vitest';
import { recordingLogger } from './index.js';

/** A manager that allows every call, prints nothing, and is closed when the test ends. */
export function testManager(options = {}) {
  const manager = createClientManager({ confirmation: 'allow', logger: recordingLogger().logger, ...options });
  onTestFinished(() => manager.close());
  return manager;
}

/** The same for a pool. */
export function testPool(options = {}) {
  const pool = new TenantPool({ confirmation: 'allow', logger: recordingLogger().logger, ...options });
  onTestFinished(() => pool.close());
  return pool;
}

/** Everything that a stream emits from now on. */
export function collect(stream) {
  const values = [];
  stream.subscribe((value) => values.push(value));
  return values;
}
