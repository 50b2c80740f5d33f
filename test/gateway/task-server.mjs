// A 2026-07-28 HTTP server with the official SDK's tasks extension. It prints its URL.

import { once } from 'node:events';
import { createServer } from 'node:http';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler, inputRequired, McpServer } from '@modelcontextprotocol/server';
import { InMemoryTaskStore, TasksExtension } from '@modelcontextprotocol/server/ext/tasks';

const store = new InMemoryTaskStore();
const tasks = new TasksExtension(store, { defaultPollIntervalMs: 50 });
const reply = (text) => ({ content: [{ type: 'text', text }] });
const requestedSchema = { type: 'object', properties: { answer: { type: 'string' } } };
const form = (message) => inputRequired.elicit({ message, requestedSchema });
const both = { first: form('First?'), second: form('Second?') };
const joined = ({ first, second }) => reply(`${first.content.answer} and ${second.content.answer}`);
let cancellations = 0;

const asTask = (work) => async (context) => {
  const created = await tasks.create(context);
  work(store.handle(created.taskId)).catch(() => {});
  return created;
};

const TOOLS = {
  survey: asTask(async (task) => task.complete(joined(await task.requireInput(both)))),
  linger: asTask(async (task) => {
    await task.status('Lingering.');
    await once(task.signal, 'abort');
    cancellations++;
  }),
  break: asTask((task) => task.fail({ code: -31_999, message: 'Out of credit.' })),
  ask_both: ({ mcpReq: { inputResponses } }) =>
    inputResponses ? joined(inputResponses) : inputRequired({ inputRequests: both }),
  cancellations: () => reply(String(cancellations)),
};

function newServer() {
  const { server } = new McpServer({ name: 'tasks', version: '1.0.0' }, { extensions: [tasks] });
  server.registerCapabilities({ tools: {} });
  server.setRequestHandler('tools/list', () => ({
    tools: Object.keys(TOOLS).map((name) => ({ name, inputSchema: { type: 'object' } })),
  }));
  server.setRequestHandler('tools/call', ({ params }, context) => TOOLS[params.name](context));
  return server;
}

const handle = toNodeHandler(createMcpHandler(newServer, { legacy: 'reject' }));
const server = createServer((request, response) => void handle(request, response));
await once(server.listen(0, '127.0.0.1'), 'listening');
console.log(`http://127.0.0.1:${server.address().port}/mcp`);
