import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { testManager } from '../support/manager.js';

/** A server in this process. Each tool is a definition, with `run(args)` if it is to give more than its own call. */
export function localServer(name, tools) {
  const calls = [];
  return {
    name,
    tools,
    calls,
    connect: async () => {},
    disconnect: async () => {},
    isConnected: () => true,
    async listTools() {
      return this.tools.map(({ run: _run, ...tool }) => ({ inputSchema: { type: 'object' }, ...tool }));
    },
    async callTool(tool, args) {
      calls.push({ tool, args });
      const { run } = this.tools.find((candidate) => candidate.name === tool);
      return run ? run(args) : { content: [{ type: 'text', text: `${name} ran ${tool}` }] };
    },
  };
}

export const described = (descriptions) =>
  Object.entries(descriptions).map(([name, description]) => ({ name, description }));

export async function managerOf(servers, options) {
  const manager = testManager(options);
  for (const server of servers) manager.registerOnly(server);
  await manager.initializeAll();
  return manager;
}

export const namesOf = (results) => results.map(({ tool }) => tool.name);

/** A JSON API on loopback that records its requests. `answer` gives the body, as a value or as text. */
export async function recordingEndpoint(answer) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const raw = await text(request);
    const recorded = { path: request.url, headers: request.headers, raw, body: JSON.parse(raw) };
    requests.push(recorded);
    const body = await answer(recorded, response.setHeader('content-type', 'application/json'), requests.length - 1);
    response.end(typeof body === 'string' ? body : JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, requests };
}
