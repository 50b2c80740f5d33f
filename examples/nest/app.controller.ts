import { Body, Controller, Get, HttpCode, Inject, Param, Post, Req, Res } from '@nestjs/common';
import { HealthCheck, HealthCheckService } from '@nestjs/terminus';
import type { Request, Response } from 'express';
import {
  type ApprovalAnswer,
  type ElicitResult,
  type Progress,
  TenantPool,
  WebApprovals,
  WebQuestions,
} from 'mcp-patchbay';
import { McpHealthIndicator } from 'mcp-patchbay/nestjs';
import { firstValueFrom } from 'rxjs';
import { User } from './user.js';

const JSON_LINES = 'application/x-ndjson';

@Controller()
export class AppController {
  // With emitDecoratorMetadata, which Nest projects usually have, the @Inject decorators can go.
  constructor(
    @Inject(TenantPool) private readonly pool: TenantPool,
    @Inject(WebApprovals) private readonly approvals: WebApprovals,
    @Inject(WebQuestions) private readonly questions: WebQuestions,
    @Inject(HealthCheckService) private readonly health: HealthCheckService,
    @Inject(McpHealthIndicator) private readonly mcpHealth: McpHealthIndicator,
  ) {}

  @Get('tools')
  async listTools(@User() user: string) {
    return Object.values(await this.pool.use(user, (manager) => manager.getAllTools()));
  }

  @Post('tools/:name')
  @HttpCode(200)
  async callTool(
    @User() user: string,
    @Param('name') name: string,
    @Body() args: Record<string, unknown> | undefined,
    @Req() request: Request,
    @Res() response: Response,
  ) {
    // A caller who hangs up withdraws the call, and its request for approval.
    const hangUp = new AbortController();
    response.once('close', () => hangUp.abort());
    // Progress goes down the call's own response, so it needs no way from one replica to another.
    const takesLines = request.headers.accept === JSON_LINES;
    const report = (progress: Progress) => void response.write(`${JSON.stringify({ progress })}\n`);
    const options = { signal: hangUp.signal, onProgress: takesLines ? report : undefined };
    response.type(takesLines ? JSON_LINES : 'json');
    response.end(JSON.stringify(await this.pool.use(user, (manager) => manager.executeTool(name, args, options))));
  }

  @Get('approvals')
  listApprovals(@User() user: string) {
    return firstValueFrom(this.approvals.watch(user));
  }

  @Post('approvals/:id')
  @HttpCode(204)
  approve(@User() user: string, @Param('id') id: string, @Body('answer') answer: ApprovalAnswer) {
    return this.approvals.answer(id, answer, user);
  }

  @Get('questions')
  listQuestions(@User() user: string) {
    return firstValueFrom(this.questions.watch(user));
  }

  @Post('questions/:id')
  @HttpCode(204)
  answer(@User() user: string, @Param('id') id: string, @Body() result: ElicitResult) {
    return this.questions.answer(id, result, user);
  }

  @Get('health')
  @HealthCheck()
  checkHealth() {
    return this.health.check([() => this.mcpHealth.check()]);
  }
}
