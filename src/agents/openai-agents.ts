import {
  type FunctionTool,
  ModelBehaviorError,
  tool,
  type ToolOutputFileContent,
  type ToolOutputImage,
  type ToolOutputText,
} from '@openai/agents';
import { copyJson } from '../support/json/json.js';
import { checkOptions } from '../support/options/check.js';
import { ApprovalFlow } from './approvals/approval-flow.js';
import { OpenAIAgentsFlow } from './approvals/openai-agents-flow.js';
import { PDF } from './media/inspect.js';
import { FRAMEWORK_RULES, type FrameworkOptions } from './options.js';
import { PROVIDER_PROFILES } from './provider-profiles.js';
import { flaggedText } from './providers/openai.js';
import { dataUrl, isText, type ModelReply } from './replies.js';
import { type ModelTool, ModelToolbox, type ToolOffer, type ToolSource } from './toolbox.js';

export type OpenAIAgentsOptions = FrameworkOptions;

/** The tools that a source offers now, for an `Agent` of the OpenAI Agents SDK. The list does not follow changes. */
export async function openAIAgentsTools(
  source: ToolSource,
  options: OpenAIAgentsOptions = {},
): Promise<FunctionTool[]> {
  checkOptions('openAIAgentsTools', options, FRAMEWORK_RULES);
  const offer = await new ModelToolbox(source, options).offer(PROVIDER_PROFILES[options.provider ?? 'openai']);
  const flow = ApprovalFlow.of(source, options);
  const approvals = flow && new OpenAIAgentsFlow(flow, offer);
  return Array.from(offer.tools.values(), (each) =>
    functionTool(each, offer, offer.isOneCall(each.name) ? approvals : undefined),
  );
}

function functionTool(
  { name, description, parameters }: ModelTool,
  offer: ToolOffer,
  flow?: OpenAIAgentsFlow,
): FunctionTool {
  const made = tool({
    name,
    description,
    parameters: copyJson(parameters) as never,
    // Strict mode would make every optional parameter a required one.
    strict: false,
    isEnabled: flow && (({ runContext, agent }) => flow.beginTurn(runContext, agent).then(() => true)),
    needsApproval: flow && ((run, input, id = '') => flow.needsApproval(run, { id, name, input })),
    async execute(input, run, { toolCall, signal } = {}) {
      const id = toolCall?.callId ?? '';
      const inFlow = run && (await flow?.execute(run, { id, name, input }, signal));
      // The model's own text has every digit of a large integer.
      const result = inFlow ?? (await offer.execute({ id, name, input: toolCall?.arguments ?? input }, { signal }));
      return outputOf(offer.reply(result));
    },
    // The default would show a model the text of what `onError` throws.
    errorFunction(_, error) {
      if (!(error instanceof ModelBehaviorError)) throw error;
      return 'Error: INVALID_ARGUMENTS: The arguments are not valid JSON.';
    },
  });
  // `tool` turns each "-" into "_", which could give two tools one name.
  return Object.assign(made, { name }) as FunctionTool;
}

function outputOf(reply: ModelReply): string | (ToolOutputText | ToolOutputImage | ToolOutputFileContent)[] {
  if (reply.parts.every(isText)) return flaggedText(reply);
  return reply.parts.map((part) => {
    if (isText(part)) return part;
    const file = { data: part.data, mediaType: PDF, filename: 'result.pdf' };
    return part.mimeType === PDF ? { type: 'file', file } : { type: 'image', image: dataUrl(part) };
  });
}
