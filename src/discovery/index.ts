export type { AgentTool } from './agent-tool.js';
export type { ServerSummary } from './reports.js';
export { ServerManager } from './server-manager.js';
