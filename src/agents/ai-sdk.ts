import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { dynamicTool, jsonSchema, type Tool, type ToolResultPart, type ToolSet } from 'ai';
import { isText, PDF, type Reply, textOf } from './replies.js';
import { type FrameworkOptions, type ModelTool, notOffered, Toolbox, type ToolSource } from './toolbox.js';

export interface AiSdkOptions extends FrameworkOptions {
  /** Your own tools, which are offered too and keep their names. */
  readonly tools?: ToolSet;
}

/** Spread it into the settings of `generateText`, `streamText` or `ToolLoopAgent`. */
export interface AiSdkTools {
  /** Pass this very object: a copy does not follow changes. */
  readonly tools: ToolSet;
  /** Brings `tools` up to date. If you have a `prepareStep` of your own, await this in it. */
  readonly prepareStep: () => Promise<undefined>;
}

/** A source's tools for the AI SDK. A tool's output is the whole MCP result; the model sees it within the budget. */
export async function aiSdkTools(source: ToolSource, options: AiSdkOptions = {}): Promise<AiSdkTools> {
  const toolbox = new Toolbox(source, options);
  const ownNames = Object.keys(options.tools ?? {});
  const tools: ToolSet = { ...options.tools };

  const put = (tool: ModelTool, isOffered: boolean): void => {
    const value = sdkTool(tool, toolbox);
    Object.defineProperty(tools, tool.name, { value, enumerable: isOffered, configurable: true, writable: true });
  };
  let previous: ModelTool[] = [];
  // The SDK lets a step choose among the tools and not add to them, but it reads the same object at every step.
  const prepareStep = async (): Promise<undefined> => {
    const offered = await toolbox.list(ownNames);
    const names = new Set(offered.map(({ name }) => name));
    // A withdrawn tool is hidden, not deleted: without it, the SDK would show the model its earlier results uncut.
    for (const tool of previous.filter(({ name }) => !names.has(name))) {
      put({ ...tool, execute: async () => notOffered(tool.name, previous) }, false);
    }
    for (const tool of offered) put(tool, true);
    previous = offered;
  };
  await prepareStep();
  return { tools, prepareStep };
}

function sdkTool(tool: ModelTool, toolbox: Toolbox): Tool {
  return dynamicTool({
    description: tool.description,
    inputSchema: jsonSchema(tool.parameters),
    execute: (input, { abortSignal }) => tool.execute(input, { signal: abortSignal }),
    toModelOutput: ({ output }) => modelOutput(toolbox.reply(output as CallToolResult)),
  });
}

function modelOutput({ parts, isError }: Reply): ToolResultPart['output'] {
  if (parts.every(isText)) return { type: isError ? 'error-text' : 'text', value: textOf(parts) };
  return {
    type: 'content',
    value: parts.map((part) => {
      if (isText(part)) return part;
      return { type: part.mimeType === PDF ? 'file-data' : 'image-data', data: part.data, mediaType: part.mimeType };
    }),
  };
}
