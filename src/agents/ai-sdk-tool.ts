import { isDeepStrictEqual } from 'node:util';
import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { dynamicTool, jsonSchema, type ModelMessage, type Tool, type ToolSet } from 'ai';
import { withDigits } from '../support/json/exact-json.js';
import { copyJson } from '../support/json/json.js';
import { modelOutput } from './ai-sdk-results.js';
import type { AiSdkFlow } from './approvals/ai-sdk-flow.js';
import type { ProviderProfile } from './provider-profiles.js';
import type { ModelTool, ToolOffer } from './toolbox.js';

export interface AiSdkProfile extends ProviderProfile {
  /** Without `strict: false`, the Responses API makes every optional parameter a required one. */
  readonly strict?: false;
  readonly isProviderKnown: boolean;
}

export type AiSdkOffer = ToolOffer<AiSdkProfile>;

const definitionOf = ({ description, parameters }: ModelTool, { profile }: AiSdkOffer) => ({
  description,
  inputSchema: jsonSchema(copyJson(parameters)),
  strict: profile.strict,
});

/** Adds a tool to a `ToolSet`. The returned function updates it for a step, except for fields that the user changed. */
export function addTool(
  tools: ToolSet,
  tool: ModelTool,
  offer: AiSdkOffer,
  approvals?: AiSdkFlow,
): (offer: AiSdkOffer) => void {
  const { name } = tool;
  /** The values that we last wrote to the entry. A field that differs from them was changed by the user. */
  let written = definitionOf(tool, offer);
  let isHidden = false;
  const flow = offer.isOneCall(name) ? approvals : undefined;
  const needsApproval: Tool['needsApproval'] =
    flow && ((input, { toolCallId: id, messages }) => flow.needsApproval(offer, { id, name, input }, messages));
  const original = dynamicTool({
    ...written,
    ...(flow && { needsApproval, onInputAvailable: flow.noteSignal }),
    // The SDK calls it as a method, so `this` is the application's copy of the tool if it has made one.
    async execute(this: Tool | undefined, input, settings) {
      const { toolCallId: id, abortSignal: signal, messages } = settings;
      const call = { id, name, input, isProviderUnknown: !offer.profile.isProviderKnown && isResumed(messages) };
      const inFlow = await flow?.execute(offer, call, settings, (this ?? tools[name])?.needsApproval === needsApproval);
      // The SDK serialises outputs as JSON, for a UI stream or a database, and that throws on a `bigint`.
      return withDigits(inFlow ?? (await offer.execute(call, { signal })));
    },
    toModelOutput: ({ output, toolCallId }) => modelOutput(offer, output as CallToolResult, toolCallId),
  });
  const { execute } = original;
  Object.defineProperty(tools, name, { value: original, enumerable: true, configurable: true, writable: true });

  return (nextOffer) => {
    const previous = tool;
    const next = nextOffer.tools.get(name);
    offer = nextOffer;
    tool = next ?? previous;

    const entry = Object.hasOwn(tools, name) ? tools[name] : undefined;
    if (!entry) return;
    // `isOurs` is also true for a copy of our entry. It is false if the user has put another tool under the name.
    const isOurs = entry === original || entry.execute === execute || entry.inputSchema === written.inputSchema;
    // A removed tool is hidden and not deleted, since the SDK needs its `toModelOutput` for its earlier results.
    const hides = isOurs && (!next || next.isHidden === true);
    if (hides !== isHidden) Object.defineProperty(tools, name, { enumerable: !hides });
    isHidden = hides;
    const isSame = tool.parameters === previous.parameters && tool.description === previous.description;
    if (!isOurs || !next || (isSame && offer.profile.strict === written.strict)) return;

    const definition = definitionOf(next, offer);
    const isSchemaEdited = !isDeepStrictEqual(written.inputSchema.jsonSchema, previous.parameters);
    for (const field of ['description', 'inputSchema', 'strict'] as const) {
      const isChanged = entry[field] !== written[field] || (field === 'inputSchema' && isSchemaEdited);
      if (!isChanged) Reflect.set(entry, field, definition[field]);
    }
    written = definition;
  };
}

/** Whether this run resumes after an approval. The SDK runs such calls before the first `prepareStep`. */
function isResumed(messages: readonly ModelMessage[] | undefined): boolean {
  const last = messages?.at(-1);
  return last?.role === 'tool' && last.content.some(({ type }) => type === 'tool-approval-response');
}
