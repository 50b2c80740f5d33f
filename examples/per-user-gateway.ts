// One MCP endpoint at which each user has a memory of their own. Run it with: npx tsx examples/per-user-gateway.ts
import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import express, { type Request } from 'express';
import { confirmationRules, TenantPool } from 'mcp-patchbay';
import { createGateway, gatewayHandlers } from 'mcp-patchbay/gateway';
import { officialServer } from './helpers.js';

// An application would look the token up in its own accounts.
const usersByToken = new Map(['user-1', 'user-2'].map((user) => [`Bearer ${randomUUID()}`, user]));
const folder = mkdtempSync(join(tmpdir(), 'patchbay-memories-'));

const pool = new TenantPool({
  ...gatewayHandlers,
  servers: (user) => ({
    memory: { script: officialServer('memory'), env: { MEMORY_FILE_PATH: join(folder, `${user}.jsonl`) } },
  }),
  confirmation: [confirmationRules([{ action: 'deny', tool: 'delete_*' }]), 'allow'],
});

const gateway = createGateway({
  pool,
  tenantOf: (request: Request) => usersByToken.get(request.get('authorization') ?? ''),
});

const app = express().all('/mcp', gateway.handle);
const server = app.listen(Number(process.env.PORT ?? 3000), '127.0.0.1', (error) => {
  if (error) throw error;
  console.log(`Serving MCP on http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`);
  for (const [authorization, user] of usersByToken) console.log(`${user} sends Authorization: ${authorization}`);
});

async function stop(): Promise<void> {
  server.close();
  await gateway.close();
  await pool.close();
  server.closeAllConnections();
  rmSync(folder, { recursive: true });
}

for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => void stop());
