import { expect, it } from 'vitest';
import { compile } from '../types/support.js';

const PRELUDE = `import { createClientManager, createMcpClient, loadConfig, type ServerConfig, TenantPool } from 'mcp-patchbay';
import { McpModule } from 'mcp-patchbay/nestjs';
declare module 'mcp-patchbay' { interface TransportConfigs { queue: { queue: string; durable?: boolean } } }
declare const [text, config]: [string, ServerConfig];
const [manager, loaded] = [createClientManager(), (await loadConfig('mcp.json')).servers];`;

/** Each place at which servers are registered, as code around a map of configs. */
const MAP_PLACES = [
  (servers) => `manager.initializeFromConfig(${servers})`,
  (servers) => `manager.applyConfig(${servers})`,
  (servers) => `new TenantPool({ sharedServers: ${servers} })`,
  (servers) => `new TenantPool({ guard: { exempt: ${servers} } })`,
  (servers) => `new TenantPool({ servers: () => (${servers}) })`,
  (servers) =>
    `new TenantPool({ servers: async (tenant) => { tenant.trim(); return ${servers}; } }) satisfies TenantPool`,
  (servers) => `McpModule.forRoot({ servers: ${servers} })`,
  (servers) => `McpModule.forRoot({ tenants: { sharedServers: ${servers} } })`,
  (servers) => `McpModule.forRoot({ tenants: { servers: async (tenant) => (${servers}) } })`,
  (servers) => `McpModule.forRootAsync({ useFactory: () => ({ mode: 'strict', servers: ${servers} }) })`,
  (servers) => `McpModule.forRootAsync({ useFactory: async (url: string) => ({ servers: ${servers} }) })`,
  (servers) =>
    `McpModule.forRootAsync({ useFactory: async () => ({ tenants: { servers: (tenant) => (${servers}) } }) })`,
  (servers) => `McpModule.forFeature({ servers: ${servers} })`,
  (servers) => `McpModule.forFeatureAsync({ useFactory: async () => ({ servers: ${servers} }) })`,
];
const PLACES = [
  (given) => `manager.connectServer('a', ${given})`,
  (given) => `createMcpClient(${given})`,
  ...MAP_PLACES.map((place) => (given) => place(`{ ...loaded, good: { url: text }, a: ${given} }`)),
];

const RIGHT = [
  `{ type: 'queue', queue: 'jobs', lazy: true }`,
  `{ type: 'undeclared', port: 1 }`,
  `{ type: text, port: 1 }`,
  `{ command: 'x', args: ['y'], protocol: 'legacy' }`,
  `{ type: 'stdio', script: 'server.js' }`,
  `{ baseUrl: text, headers: async () => ({}) }`,
  `{ url: text, oauth: { grant: 'device_code', assertion: ({ issuer }) => issuer.trim() } }`,
  `text ? { type: 'http', url: 'x' } : { command: 'x' }`,
  `{ ...config, lazy: true }`,
];
const WRONG = [
  `{ type: 'queue', queue: 7 }`,
  `{ type: 'queue', queue: 'jobs', durable: 'yes' }`,
  `{ type: 'queue', queue: 'jobs', durabel: true }`,
  `{ type: 'stdio', comand: 'x' }`,
  `{ type: 'http', url: text, haeders: {} }`,
  `{ command: 'x', agrs: ['y'] }`,
  `{ url: text, oauth: { scope: 'read', clientID: 'x' } }`,
  `{ type: 'undeclared', lazy: 'yes' }`,
];

it('checks a config against its type at every place where a server is registered', () => {
  const uses = (configs) => PLACES.flatMap((place) => configs.map(place));
  const wrong = uses(WRONG);
  const lines = [...PRELUDE.split('\n'), ...wrong, ...uses(RIGHT), ...MAP_PLACES.map((place) => place('loaded'))];
  const { linesOf } = compile({ 'main.ts': lines.join(';\n') });
  expect(linesOf('main.ts').map((line) => lines[line - 1])).toEqual(wrong);
}, 60_000);
