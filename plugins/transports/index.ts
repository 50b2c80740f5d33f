export { InMemoryTransportPlugin } from './in-memory.js';
export { HttpTransportPlugin, SseTransportPlugin, WebSocketTransportPlugin } from './remote/index.js';
export { MCPProcess, type MCPProcessOptions } from './stdio/mcp-process.js';
export type { RpcMessage } from './stdio/messages.js';
export { StdioTransportPlugin } from './stdio/plugin.js';
