export { InMemoryTransportPlugin } from './in-memory.js';
export { HttpTransportPlugin, SseTransportPlugin, WebSocketTransportPlugin } from './remote/index.js';
export { MCPProcess, type MCPProcessOptions, type RpcMessage, StdioTransportPlugin } from './stdio/index.js';
