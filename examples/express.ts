// The routes of the Nest example, on Express. Run it with: npx tsx examples/express.ts
import type { AddressInfo } from 'node:net';
import { localhostHostValidation } from '@modelcontextprotocol/sdk/server/middleware/hostHeaderValidation.js';
import express, { type ErrorRequestHandler } from 'express';
import { confirmationRules, createClientManager, PatchbayError, WebApprovals } from 'mcp-patchbay';
import { map, merge } from 'rxjs';
import { officialServer } from './helpers.js';

const approvals = new WebApprovals();
const manager = createClientManager({
  confirmation: [confirmationRules([{ action: 'allow', tool: 'echo' }]), approvals],
});
await manager.connectServer('everything', { script: officialServer('everything') });

// It has no login, so it answers only this machine, and not a web page that points its own host name here.
const app = express().use(localhostHostValidation(), express.json());

app.get('/tools', async (_, response) => response.json(Object.values(await manager.getAllTools())));

app.post('/tools/:name', async (request, response) => {
  const hangUp = new AbortController();
  response.once('close', () => hangUp.abort());
  response.json(await manager.executeTool(request.params.name, request.body, { signal: hangUp.signal }));
});

app.delete('/servers/:name', async (request, response) => {
  await manager.removeClient(request.params.name);
  response.sendStatus(204);
});

app.get('/events', (_, response) => {
  response.type('text/event-stream');
  const subscription = merge(
    manager.toolChanges$.pipe(map((data) => ({ type: 'tools', data }))),
    approvals.watch().pipe(map((data) => ({ type: 'approvals', data }))),
  ).subscribe(({ type, data }) => response.write(`event: ${type}\ndata: ${JSON.stringify(data)}\n\n`));
  response.once('close', () => subscription.unsubscribe());
});

app.post('/approvals/:id', async (request, response) => {
  await approvals.answer(request.params.id, request.body?.answer);
  response.sendStatus(204);
});

const STATUSES: Record<string, number> = { INVALID_ARGUMENTS: 400, DENIED: 403, NOT_FOUND: 404, TOOL_NOT_FOUND: 404 };
const sendError: ErrorRequestHandler = (error, _, response, next) =>
  error instanceof PatchbayError ? response.status(STATUSES[error.code] ?? 502).json(error) : next(error);
app.use(sendError);

const server = app.listen(Number(process.env.PORT ?? 3000), '127.0.0.1', (error) => {
  if (error) throw error;
  console.log(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}`);
});

for (const signal of ['SIGINT', 'SIGTERM']) {
  process.once(signal, () => void manager.close().then(() => server.close().closeAllConnections()));
}
