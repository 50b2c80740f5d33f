import { type ContentBlock, ToolMessage } from '@langchain/core/messages';
import { DynamicStructuredTool, type ToolRunnableConfig } from '@langchain/core/tools';
import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { responsesPart } from './providers/openai.js';
import { isText, PDF, textOf } from './replies.js';
import { type FrameworkOptions, type ModelTool, notOffered, Toolbox, type ToolSource } from './toolbox.js';

export type LangChainOptions = FrameworkOptions;

/** Middleware for LangChain's `createAgent`. Its types are spelt out, since only `@langchain/core` is a peer. */
export interface LangChainMiddleware {
  readonly name: string;
  wrapModelCall<Request extends { tools: readonly object[] }, Response>(
    request: Request,
    handler: (request: Request) => Response,
  ): Promise<Awaited<Response>>;
  wrapToolCall<Request extends { tool: unknown; toolCall: { id?: string; name: string } }, Response>(
    request: Request,
    handler: (request: Request) => Response,
  ): Promise<Awaited<Response> | ToolMessage>;
}

/** The tools that a source offers now, for `bindTools` or a `ToolNode`. The list does not follow changes. */
export async function langChainTools(
  source: ToolSource,
  options: LangChainOptions = {},
): Promise<DynamicStructuredTool[]> {
  const toolbox = new LangChainToolbox(source, options);
  return (await toolbox.list()).map((tool) => new McpTool(tool, toolbox));
}

/** Offers a source's tools afresh at each model call. The agent's own tools stay, and keep their names. */
export function langChainMiddleware(source: ToolSource, options: LangChainOptions = {}): LangChainMiddleware {
  const toolbox = new LangChainToolbox(source, options);
  // As the model last saw them, so that a call which changes the active server withdraws no tool from its own turn.
  let shown: ModelTool[] | undefined;
  return {
    name: 'McpPatchbay',
    async wrapModelCall(request, handler): Promise<Awaited<ReturnType<typeof handler>>> {
      shown = await toolbox.list(request.tools.map((tool) => ('name' in tool ? String(tool.name) : '')));
      return await handler({
        ...request,
        tools: [...request.tools, ...shown.map((tool) => new McpTool(tool, toolbox))],
      });
    },
    async wrapToolCall(request, handler): Promise<Awaited<ReturnType<typeof handler>> | ToolMessage> {
      if (request.tool) return await handler(request);
      const { id = '', name } = request.toolCall;
      // A run that resumes from a checkpoint begins with its tool calls.
      const offered = shown ?? (await toolbox.list());
      const tool = offered.find((candidate) => candidate.name === name);
      if (tool) return await handler({ ...request, tool: new McpTool(tool, toolbox) });
      // A later middleware may have offered it. If none has, LangChain's refusal would list the agent's own tools alone.
      const answer = await handler(request);
      return isUnknownTool(answer) ? toolbox.message(id, name, notOffered(name, offered)) : answer;
    },
  };
}

const isUnknownTool = (answer: unknown): boolean =>
  ToolMessage.isInstance(answer) && answer.status === 'error' && answer.text.includes('is not a valid tool');

/** Shows a model the adapted schema, and leaves validation to the manager, which has the original. */
class McpTool extends DynamicStructuredTool {
  readonly #unvalidated: DynamicStructuredTool;

  constructor(tool: ModelTool, toolbox: LangChainToolbox) {
    const { name, description, parameters } = tool;
    const func = async (input: unknown, _: unknown, config?: ToolRunnableConfig): Promise<unknown> => {
      const result = await tool.execute(input, { signal: config?.signal });
      const id = config?.toolCall?.id;
      return id ? toolbox.message(id, name, result) : toolbox.content(result);
    };
    super({ name, description, func, schema: parameters });
    this.#unvalidated = new DynamicStructuredTool({ name, description, func, schema: {} });
  }

  override call(...args: Parameters<DynamicStructuredTool['call']>): ReturnType<DynamicStructuredTool['call']> {
    const { callbacks, tags, metadata } = this;
    return Object.assign(this.#unvalidated, { callbacks, tags, metadata }).call(...args);
  }
}

/**
 * LangChain's OpenAI models do not convert standard media blocks in a tool message: they would send the base64 as text.
 * So media is off for them unless it is asked for, and then takes the Responses API's own form.
 */
class LangChainToolbox extends Toolbox {
  readonly #isOpenAI: boolean;

  constructor(source: ToolSource, options: LangChainOptions) {
    const isOpenAI = options.provider === 'openai';
    super(source, { ...options, maxMediaBytes: options.maxMediaBytes ?? (isOpenAI ? 0 : undefined) });
    this.#isOpenAI = isOpenAI;
  }

  message(id: string, name: string, result: CallToolResult): ToolMessage {
    const status = result.isError ? 'error' : 'success';
    return new ToolMessage({ tool_call_id: id, name, status, content: this.content(result), artifact: result });
  }

  content(result: CallToolResult): string | ContentBlock[] {
    const { parts } = this.reply(result);
    if (parts.every(isText)) return textOf(parts);
    if (this.#isOpenAI) return parts.map(responsesPart);
    return parts.map((part) => (isText(part) ? part : { ...part, type: part.mimeType === PDF ? 'file' : 'image' }));
  }
}
