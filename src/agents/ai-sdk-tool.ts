import { isDeepStrictEqual } from 'node:util';
import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { dynamicTool, jsonSchema, type ModelMessage, type Tool, type ToolResultPart, type ToolSet } from 'ai';
import { withDigits } from '../support/json/exact-json.js';
import { copyJson } from '../support/json/json.js';
import { isMedia, isText, PDF, type ModelReply, textOf } from './replies.js';
import type { ProviderProfile } from './provider-profiles.js';
import { type ModelTool, notOffered, type ModelToolbox } from './toolbox.js';

export interface AiSdkProfile extends ProviderProfile {
  /** Without `strict: false`, the Responses API makes every optional parameter a required one. */
  readonly strict?: false;
}

/** The tools and provider profile of one step of the agent loop. */
interface StepTools {
  readonly tools: ReadonlyMap<string, ModelTool>;
  readonly profile: AiSdkProfile;
  readonly isProviderKnown: boolean;
}

const definitionOf = ({ description, parameters }: ModelTool, { strict }: AiSdkProfile) => ({
  description,
  inputSchema: jsonSchema(copyJson(parameters)),
  strict,
});

/** One entry of an AI SDK `ToolSet`. It is updated at each step, except for the fields that the user has changed. */
export class AiSdkToolEntry {
  readonly #tools: ToolSet;
  readonly #original: Tool;
  readonly #execute: Tool['execute'];
  #tool: ModelTool;
  #offer: StepTools;
  #isHidden = false;
  /** The values that we last wrote to the entry. A field that differs from them was changed by the user. */
  #definition: ReturnType<typeof definitionOf>;

  constructor(tools: ToolSet, tool: ModelTool, offer: StepTools, toolbox: ModelToolbox) {
    this.#tools = tools;
    this.#tool = tool;
    this.#offer = offer;
    this.#definition = definitionOf(tool, offer.profile);
    const dynamic = dynamicTool({
      ...this.#definition,
      execute: async (input, { toolCallId, abortSignal, messages }) => {
        const { tools: offered, isProviderKnown } = this.#offer;
        if (!offered.has(tool.name)) return notOffered(tool.name, [...offered.values()]);
        const isProviderUnknown = !isProviderKnown && isResumed(messages);
        // The SDK serialises outputs as JSON, for a UI stream or a database, and that throws on a `bigint`.
        return withDigits(await this.#tool.execute(input, toolCallId, { signal: abortSignal }, isProviderUnknown));
      },
      toModelOutput: ({ output }) => modelOutput(toolbox.reply(output as CallToolResult, this.#offer.profile)),
    });
    this.#original = dynamic;
    this.#execute = dynamic.execute;
    Object.defineProperty(tools, tool.name, { value: dynamic, enumerable: true, configurable: true, writable: true });
  }

  update(offer: StepTools): void {
    const previous = this.#tool;
    const { name } = previous;
    const next = offer.tools.get(name);
    const isSame = next?.parameters === previous.parameters && next.description === previous.description;
    const hasNewDefinition = !isSame || offer.profile.strict !== this.#definition.strict;
    this.#offer = offer;
    this.#tool = next ?? previous;

    const entry = Object.hasOwn(this.#tools, name) ? this.#tools[name] : undefined;
    if (!entry) return;
    const isOurs = this.#isOriginalOrCopy(entry);
    // A removed tool is hidden and not deleted, since the SDK needs its `toModelOutput` for its earlier results.
    const isHidden = isOurs && !next;
    if (isHidden !== this.#isHidden) Object.defineProperty(this.#tools, name, { enumerable: !isHidden });
    this.#isHidden = isHidden;
    if (!isOurs || !next || !hasNewDefinition) return;

    const [before, after] = [this.#definition, definitionOf(next, offer.profile)];
    const isSchemaEdited = !isDeepStrictEqual(before.inputSchema.jsonSchema, previous.parameters);
    for (const field of ['description', 'inputSchema', 'strict'] as const) {
      const isChanged = entry[field] !== before[field] || (field === 'inputSchema' && isSchemaEdited);
      if (!isChanged) Reflect.set(entry, field, after[field]);
    }
    this.#definition = after;
  }

  /** False if the user has replaced the entry with another tool of the same name. */
  #isOriginalOrCopy(entry: Tool): boolean {
    const { inputSchema } = this.#definition;
    return entry === this.#original || entry.execute === this.#execute || entry.inputSchema === inputSchema;
  }
}

/** Whether this run resumes after an approval. The SDK runs such calls before the first `prepareStep`. */
function isResumed(messages: readonly ModelMessage[] | undefined): boolean {
  const last = messages?.at(-1);
  return last?.role === 'tool' && last.content.some(({ type }) => type === 'tool-approval-response');
}

function modelOutput({ parts, isError }: ModelReply): ToolResultPart['output'] {
  if (parts.every(isText)) return { type: isError ? 'error-text' : 'text', value: textOf(parts) };
  // For models before Gemini 3, the SDK sends one function response for each text part, so there must be exactly one.
  const text = parts.map((part) => (isText(part) ? part.text : `[Attached: ${part.mimeType}.]`)).join('\n');
  const media = parts.filter(isMedia).map(({ mimeType, data }) => ({
    type: mimeType === PDF ? ('file-data' as const) : ('image-data' as const),
    data,
    mediaType: mimeType,
  }));
  return { type: 'content', value: [{ type: 'text', text }, ...media] };
}
