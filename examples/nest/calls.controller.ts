import { randomUUID } from 'node:crypto';
import {
  BadRequestException,
  Body,
  Controller,
  Get,
  Headers,
  HttpCode,
  Inject,
  Param,
  Post,
  Res,
} from '@nestjs/common';
import type { Response } from 'express';
import { type CallOptions, type ClientManager, type ElicitResult, TenantPool, WebQuestions } from 'mcp-patchbay';
import { firstValueFrom } from 'rxjs';
import { CallLog, logIdOf } from './call-log.js';
import { isPending, mayAllowAlways, toolsOf } from './policy.js';
import { User } from './user.js';

type Send = (manager: ClientManager, options: CallOptions) => Promise<unknown>;

/** Tool calls, and the approvals and questions that they wait for. Any replica can take any of these requests. */
@Controller()
export class CallsController {
  // With emitDecoratorMetadata, which Nest projects usually have, the @Inject decorators can go.
  constructor(
    @Inject(TenantPool) private readonly pool: TenantPool,
    @Inject(WebQuestions) private readonly questions: WebQuestions,
    @Inject(CallLog) private readonly log: CallLog,
  ) {}

  @Get('tools')
  async listTools(@User() user: string) {
    return Object.values(await this.pool.use(user, (manager) => toolsOf(manager).getAllTools()));
  }

  /** A call that needs approval rejects with `APPROVAL_REQUIRED`, which the error filter turns into 202. */
  @Post('tools/:name')
  @HttpCode(200)
  async callTool(
    @User() user: string,
    @Param('name') name: string,
    @Body() args: object | undefined,
    @Headers('prefer') prefer: string | undefined,
    @Res({ passthrough: true }) response: Response,
  ) {
    const id = randomUUID();
    const send: Send = (manager, options) => toolsOf(manager).executeTool(name, args, options);
    if (prefer !== 'respond-async')
      return this.pool.use(user, (manager) => send(manager, this.log.optionsFor(user, id)));
    await this.start(user, id, send);
    response.status(202);
    return { id };
  }

  @Get('approvals')
  async listApprovals(@User() user: string) {
    return (await this.pool.use(user, (manager) => manager.deferredCalls.list())).filter(isPending);
  }

  @Get('approvals/:id')
  getApproval(@User() user: string, @Param('id') id: string) {
    return this.pool.use(user, (manager) => manager.deferredCalls.get(id));
  }

  @Post('approvals/:id')
  @HttpCode(204)
  decide(
    @User() user: string,
    @Param('id') id: string,
    @Body('answer') answer: unknown,
    @Body('reason') reason?: string,
  ) {
    return this.pool.use(user, async ({ deferredCalls }) => {
      if (answer === 'no') {
        await deferredCalls.deny(id, { by: user, reason });
        return;
      }
      const always = answer === 'always' && mayAllowAlways(await deferredCalls.get(id));
      if (answer !== 'once' && !always) {
        throw new BadRequestException('The "answer" must be "once", "no" or, except for a refund, "always".');
      }
      const call = await deferredCalls.approve(id, { by: user, reason, always });
      if (call.state === 'approved')
        await this.start(user, logIdOf(call), (_, options) => deferredCalls.run(id, options));
    });
  }

  /** Gives an approved call's result. It sends the call only if no replica has done so. */
  @Post('approvals/:id/run')
  @HttpCode(200)
  run(@User() user: string, @Param('id') id: string) {
    return this.pool.use(user, async ({ deferredCalls }) =>
      deferredCalls.run(id, this.log.optionsFor(user, logIdOf(await deferredCalls.get(id)))),
    );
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

  /** Settles when the call has started or is refused. It then goes on without the request, and ends in the log. */
  private start(user: string, id: string, send: Send) {
    return new Promise<unknown>((resolve, reject) => {
      const options = this.log.optionsFor(user, id, () => resolve(undefined));
      this.pool.use(user, (manager) => send(manager, options)).then(resolve, reject);
    });
  }
}
