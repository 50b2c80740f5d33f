// A 2026-07-28 server on the official SDK, whose one tool is a task that asks for a title. It prints its URL.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler, inputRequired, McpServer } from '@modelcontextprotocol/server';
import { InMemoryTaskStore, TasksExtension } from '@modelcontextprotocol/server/ext/tasks';

const store = new InMemoryTaskStore();

async function write(task) {
  await task.status('Drafting.');
  const requestedSchema = { type: 'object', properties: { title: { type: 'string' } } };
  const { title } = await task.requireInput({ title: inputRequired.elicit({ message: 'Title?', requestedSchema }) });
  await task.complete({ content: [{ type: 'text', text: `Report: ${title.content.title}` }] });
}

const handler = createMcpHandler(() => {
  const tasks = new TasksExtension(store, { defaultPollIntervalMs: 50 });
  const server = new McpServer({ name: 'reports', version: '1.0.0' }, { extensions: [tasks] });
  server.registerTool('report', {}, async (context) => {
    const created = await tasks.create(context);
    write(store.handle(created.taskId)).catch(() => {});
    return created;
  });
  return server;
});
const server = createServer(toNodeHandler(handler)).listen(0, '127.0.0.1');
await once(server, 'listening');
console.log(`http://127.0.0.1:${server.address().port}/mcp`);
