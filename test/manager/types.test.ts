import { expect, it } from 'vitest';
import { compile } from '../types/support.js';

const PRELUDE = `import { type CallToolResult, createClientManager, createMcpClient, type McpClientLike, type ServerConfig, type Toolset } from 'mcp-patchbay';
declare module 'mcp-patchbay' { interface TransportConfigs { queue: { queue: string } } }
interface Args { path: string }
declare const [args, type, config, configs]: [Args, string, ServerConfig, Record<string, ServerConfig>];
const [manager, widened] = [createClientManager(), { type: 'http', url: 'x' }];`;

const RIGHT = [
  `const result: CallToolResult = await manager.executeTool('read', args);`,
  `await createMcpClient('server.js').callTool('read', args);`,
  `await manager.startTask('read', args);`,
  `const nested: Toolset = manager.toolset({ context: args }).toolset().toolset({ overrides: [{ bind: { a: ({ context }) => context.path } }] });`,
  `manager.toolset({ context: args }).toolset({ context: 1, overrides: [{ bind: { a: ({ context }) => context.toFixed() } }] });`,
  `const callTool: McpClientLike['callTool'] = async (_name, _args, { tenant }) => ({ content: [], tenant });`,
  `manager.registerOnly(createMcpClient('server.js'));`,
  `await manager.connectServer('a', { type: 'queue', queue: 'jobs', lazy: true });`,
  `await manager.connectServer('a', { type: 'undeclared', port: 1 });`,
  `await manager.connectServer('a', { type, port: 1 });`,
  `await manager.connectServer('a', { type: 'stdio', script: 'server.js', args: ['-v'] });`,
  `await manager.connectServer('a', { type: 'sse', baseUrl: 'x', headers: async () => ({}) });`,
  `await manager.connectServer('a', { url: 'x', oauth: { assertion: ({ issuer }) => issuer.trim() } });`,
  `await manager.connectServer('a', config);`,
  `await manager.connectServer('a', { ...config, lazy: true });`,
  `await manager.initializeFromConfig({ a: widened, b: config, c: { command: 'x', args: ['y'] } }, 'strict');`,
  `await manager.applyConfig(configs);`,
  `await manager.applyConfig({});`,
  `await manager.applyConfig({ ...configs, more: { type: 'http', url: 'x' }, own: { type: 'undeclared', port: 1 } });`,
  `await manager.applyConfig(Object.fromEntries([1, 2].map((port) => [port, { type: 'http', url: 'x' + port }])));`,
  `await manager.applyConfig(JSON.parse('{}'));`,
  `await manager.connectServer('a', type ? { type: 'http', url: 'x' } : { type: 'stdio', command: 'x' });`,
  `await manager.connectServer('a', type ? { type: 'http', url: 'x' } : { command: 'x' });`,
  `await manager.connectServer('a', { type: type ? 'http' : 'sse', url: 'x' });`,
  `const pass = <Config extends ServerConfig>(given: Config) => manager.connectServer('a', given);`,
  `const passAll = <Name extends string>(given: Record<Name, ServerConfig>) => manager.applyConfig(given);`,
  `const connect: (name: string, given: ServerConfig) => Promise<void> = manager.connectServer.bind(manager);`,
];

const WRONG = [
  `await manager.connectServer('a', { type: 'http', urll: 'x' });`,
  `await manager.connectServer('a', { type: 'stdio', command: 7 });`,
  `await manager.connectServer('a', { type: 'queue', topic: 'jobs' });`,
  `await manager.initializeFromConfig({ a: { type: 'websocket' } });`,
  `await manager.applyConfig({ good: { url: 'x' }, bad: { type: 'queue', queue: 7 } });`,
  `createMcpClient({ type: 'http', urll: 'x' });`,
  `await manager.applyConfig({ a: 'server.js' });`,
  `await manager.executeTool('read', 'text');`,
  `manager.toolset({ context: args }).toolset({ overrides: [{ bind: { a: ({ context }) => context.name } }] });`,
];

it('compiles right configs and arguments, and no wrong ones', () => {
  const { output, linesOf } = compile({ 'main.ts': [PRELUDE, ...WRONG, ...RIGHT].join('\n') });
  const first = PRELUDE.split('\n').length + 1;
  expect([linesOf('main.ts'), output]).toEqual([WRONG.map((_, index) => first + index), expect.any(String)]);
});
