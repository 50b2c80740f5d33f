import { Injectable, Logger } from '@nestjs/common';
import type { Middleware, ToolCall, ToolChange } from 'mcp-patchbay';
import { McpMiddleware, type McpMiddlewareProvider, OnToolChange } from 'mcp-patchbay/nestjs';

@Injectable()
@McpMiddleware()
export class AuditLog implements McpMiddlewareProvider {
  private readonly logger = new Logger(AuditLog.name);

  use(call: ToolCall, next: Parameters<Middleware>[1]) {
    this.logger.log(`Calling ${call.toolName} on ${call.server}`);
    return next(call);
  }

  @OnToolChange()
  noteChange({ server, added, removed }: ToolChange) {
    this.logger.log(`${server}: ${added.length} tools added, ${removed.length} removed`);
  }
}
