import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { CallToolRequestSchema, ListToolsRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { filter, firstValueFrom } from 'rxjs';
import { testManager } from '../support/manager.js';

/** An in-memory server whose tools echo their arguments. `calls` lists what it has run. */
export function toolServer(tools) {
  const calls = [];
  let server;
  const create = () => {
    server = new Server({ name: 'tools', version: '1.0.0' }, { capabilities: { tools: { listChanged: true } } });
    server.setRequestHandler(ListToolsRequestSchema, () => ({
      tools: tools.map((tool) => ({ inputSchema: { type: 'object' }, ...tool })),
    }));
    server.setRequestHandler(CallToolRequestSchema, ({ params }) => {
      calls.push(params);
      const answer = tools.find(({ name }) => name === params.name).answer;
      return answer?.(params) ?? { content: [{ type: 'text', text: JSON.stringify(params.arguments) }] };
    });
    return server;
  };
  const replaceTools = (next) => {
    tools = next;
    return server.sendToolListChanged();
  };
  return { config: { type: 'in-memory', server: create }, calls, replaceTools };
}

/** A manager with one such server, named `files`. */
export async function managerWith(
  options,
  tools = [{ name: 'write', description: 'Writes a file.' }, { name: 'read' }],
) {
  const server = toolServer(tools);
  const manager = testManager(options);
  await manager.connectServer('files', server.config);
  return { manager, ...server };
}

/** `'ran'`, or the code of the error. */
export const outcomeOf = (call) =>
  call.then(
    () => 'ran',
    (error) => error.code,
  );

/** What a manager gives a confirmation plugin, for a tool that has no stored approval. */
export const confirmationOf = (fields) => ({
  server: 'files',
  toolName: 'write',
  originalName: 'write',
  tool: { name: 'write', inputSchema: { type: 'object' } },
  args: {},
  signal: new AbortController().signal,
  approval: { recall: async () => ({ approved: false, changes: [] }) },
  ...fields,
});

/** The first list of that length which `WebApprovals` or `WebQuestions` emits. */
export const waiting = (requests, count, tenant) =>
  firstValueFrom(requests.watch(tenant).pipe(filter((list) => list.length === count)));
