export { MCPProcess, type MCPProcessOptions } from './mcp-process.js';
export { StdioTransportPlugin } from './transport.js';
