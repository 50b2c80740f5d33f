export { MCPProcess, type MCPProcessOptions } from './mcp-process.js';
export type { RpcMessage } from './messages.js';
export { StdioTransportPlugin } from './plugin.js';
