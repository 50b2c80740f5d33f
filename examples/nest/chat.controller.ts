import { BadRequestException, Body, Controller, Get, Inject, Logger, Post, Res } from '@nestjs/common';
import { convertToModelMessages, safeValidateUIMessages, stepCountIs, streamText, type UIMessage } from 'ai';
import type { Response } from 'express';
import { TenantPool } from 'mcp-patchbay';
import { aiSdkTools } from 'mcp-patchbay/ai-sdk';
import { CallLog } from './call-log.js';
import { model } from './model.js';
import { mayApproveInChat, toolsOf } from './policy.js';
import { RateLimit } from './rate-limit.js';
import { SUGGESTIONS } from './scripted-model.js';
import { User } from './user.js';

/** The system prompt is ours, and the SDK would download a file's URL. */
const isAllowed = ({ role, parts }: UIMessage) => role !== 'system' && parts.every(({ type }) => type !== 'file');

@Controller('chat')
export class ChatController {
  constructor(
    @Inject(TenantPool) private readonly pool: TenantPool,
    @Inject(CallLog) private readonly log: CallLog,
    @Inject(RateLimit) private readonly rateLimit: RateLimit,
  ) {}

  @Get()
  describe() {
    return { model: model.modelId, suggestions: SUGGESTIONS };
  }

  /**
   * The route that `useChat` expects. The history comes from the browser, which may repeat or edit it. An approval in it
   * runs only the call that was stored, and only once.
   */
  @Post()
  async chat(@User() user: string, @Body('messages') messages: unknown, @Res() response: Response) {
    const history = await safeValidateUIMessages({ messages });
    if (!history.success || !history.data.every(isAllowed)) {
      throw new BadRequestException('Give the "messages" of the user and the assistant, with no files.');
    }
    await this.rateLimit.count(user);
    await this.pool.use(user, async (manager) => {
      const mcp = await aiSdkTools(toolsOf(manager), {
        chatUser: user,
        approveInChat: mayApproveInChat,
        callOptions: ({ toolCallId }) => this.log.optionsFor(user, toolCallId),
      });
      const result = streamText({
        ...mcp,
        model,
        system: "You are a small shop's assistant. Answer briefly, in plain text.",
        // If the user has written on without answering a request for approval, that call is left to the inbox.
        messages: await convertToModelMessages(history.data, { tools: mcp.tools, ignoreIncompleteToolCalls: true }),
        stopWhen: stepCountIs(10),
        onError: ({ error }) => Logger.error(String(error), ChatController.name),
      });
      void result.pipeUIMessageStreamToResponse(response, {
        onError: () => "The answer failed. See the backend's log.",
      });
      // Keeps the manager open to the end of the turn, which goes on if the page is reloaded.
      await result.consumeStream();
    });
  }
}
