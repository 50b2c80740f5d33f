export { ServerManager } from './server-manager.js';
export type { AgentTool, ServerSummary } from './types.js';
