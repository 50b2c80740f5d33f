export {
  McpConfirmation,
  McpInterceptor,
  type McpInterceptorProvider,
  McpMiddleware,
  type McpMiddlewareProvider,
  type McpPluginOptions,
  McpTransport,
  OnToolChange,
} from './decorators.js';
export { McpHealthIndicator, type McpHealthStatus } from './health-indicator.js';
export { McpModule } from './module.js';
export { MCP_FAKE_SERVERS } from './options.js';
export type { McpFeatureAsyncOptions, McpFeatureOptions, McpModuleOptions, McpOptionsFactory } from './options.js';
export { McpTool, type McpToolCall, type McpToolOptions } from './tools/decorator.js';
