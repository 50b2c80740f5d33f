import { Body, Controller, Delete, Get, HttpCode, Inject, Param, Post, Res, Sse } from '@nestjs/common';
import { HealthCheck, HealthCheckService } from '@nestjs/terminus';
import type { Response } from 'express';
import { type ApprovalAnswer, ClientManager, WebApprovals } from 'mcp-patchbay';
import { McpHealthIndicator } from 'mcp-patchbay/nestjs';
import { map, merge } from 'rxjs';

@Controller()
export class AppController {
  // With emitDecoratorMetadata, which Nest projects usually have, the @Inject decorators can go.
  constructor(
    @Inject(ClientManager) private readonly manager: ClientManager,
    @Inject(WebApprovals) private readonly approvals: WebApprovals,
    @Inject(HealthCheckService) private readonly health: HealthCheckService,
    @Inject(McpHealthIndicator) private readonly mcpHealth: McpHealthIndicator,
  ) {}

  @Get('tools')
  async listTools() {
    return Object.values(await this.manager.getAllTools());
  }

  @Post('tools/:name')
  @HttpCode(200)
  callTool(
    @Param('name') name: string,
    @Body() args: Record<string, unknown> | undefined,
    @Res({ passthrough: true }) response: Response,
  ) {
    // A caller who hangs up withdraws the call, and its request for approval.
    const hangUp = new AbortController();
    response.once('close', () => hangUp.abort());
    return this.manager.executeTool(name, args, { signal: hangUp.signal });
  }

  @Delete('servers/:name')
  @HttpCode(204)
  removeServer(@Param('name') name: string) {
    return this.manager.removeClient(name);
  }

  @Sse('events')
  events() {
    return merge(
      this.manager.toolChanges$.pipe(map((data) => ({ type: 'tools', data }))),
      this.approvals.watch().pipe(map((data) => ({ type: 'approvals', data }))),
    );
  }

  @Post('approvals/:id')
  @HttpCode(204)
  answer(@Param('id') id: string, @Body('answer') answer: ApprovalAnswer) {
    return this.approvals.answer(id, answer);
  }

  @Get('health')
  @HealthCheck()
  checkHealth() {
    return this.health.check([() => this.mcpHealth.check()]);
  }
}
