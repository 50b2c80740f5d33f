import { isRecord } from '../../support/json/json.js';
import { isMedia, textOf } from '../replies.js';
import type { ParametersSchema } from '../schema/index.js';
import { type Rules, rules } from '../../support/options/check.js';
import { ADAPTER_RULES, type AdapterOptions } from '../options.js';
import type { ToolSource } from '../toolbox.js';
import { adapter, callOf, type ProviderTools } from './adapter.js';

type GeminiFunctionDeclaration = { name: string; description: string; parametersJsonSchema: ParametersSchema };
type InlineData = { inlineData: { mimeType: string; data: string } };
type FunctionResponse = {
  id?: string;
  name: string;
  response: { output: string } | { error: string };
  parts?: InlineData[];
};
type GeminiResponsePart = Partial<InlineData & { functionResponse: FunctionResponse; text: string }>;

export interface GeminiOptions extends AdapterOptions {
  /** The model's id. From Gemini 3 on, images and PDFs go inside a function response. Otherwise they follow the responses. */
  readonly model?: string;
}

/** Stands before each image or PDF that follows the responses, since a user's own may be in the same turn. */
const LABEL = 'Output of function call';
const OPTION_RULES: Rules<GeminiOptions> = { ...ADAPTER_RULES, model: rules.text };

/** For `generateContent`: `run(candidate.content.parts)` gives the parts of the next user turn. */
export function geminiTools(
  source: ToolSource,
  options?: GeminiOptions,
): ProviderTools<GeminiFunctionDeclaration, GeminiResponsePart> {
  // Earlier models answer "`function_response.parts` is not supported for this model".
  const nestsMedia = Number(/gemini-(\d+)/.exec(String(options?.model))?.[1]) >= 3;
  return adapter<GeminiFunctionDeclaration, GeminiResponsePart>(source, options, {
    provider: 'gemini',
    rules: OPTION_RULES,
    history: {
      member: 'contents',
      isResult: ({ functionResponse }, previous) =>
        isRecord(functionResponse) || (isRecord(previous) && String(previous.text).startsWith(LABEL)),
      // A function response takes no text part, but takes a text file.
      note: (text) => ({ inlineData: { mimeType: 'text/plain', data: Buffer.from(text).toString('base64') } }),
    },
    // The older `parameters` field cannot describe a free-form object, such as the input of use_tool_from_server.
    define: ({ name, description, parameters }) => ({ name, description, parametersJsonSchema: parameters }),
    callIn: ({ functionCall: call }) => (isRecord(call) ? callOf(call.id, call.name, call.args) : undefined),
    answer(replies) {
      const attachments: GeminiResponsePart[] = [];
      const responses = replies.map(({ id, name, parts, isError }, index) => {
        const media = parts.filter(isMedia).map(({ mimeType, data }) => ({ inlineData: { mimeType, data } }));
        const follows = media.length > 0 && !nestsMedia;
        const label = `${LABEL} ${index + 1} (${name}), not from the user:`;
        if (follows) attachments.push(...media.flatMap((part) => [{ text: label }, part]));
        const text = [textOf(parts), follows && '[Its attachments follow.]'].filter(Boolean).join('\n');
        const response = isError ? { error: text } : { output: text };
        return {
          functionResponse: {
            ...(id && { id }),
            name,
            response,
            ...(media.length > 0 && nestsMedia && { parts: media }),
          },
        };
      });
      return [...responses, ...attachments];
    },
  });
}
