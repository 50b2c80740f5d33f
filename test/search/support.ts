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
