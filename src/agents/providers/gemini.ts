import { isRecord } from '../../support/json/json.js';
import { isMedia, textOf } from '../replies.js';
import type { ParametersSchema } from '../schema/index.js';
import type { AdapterOptions } from '../options.js';
import type { ToolSource } from '../toolbox.js';
import { adapter, callOf, type ProviderTools } from './adapter.js';

type GeminiFunctionDeclaration = { name: string; description: string; parametersJsonSchema: ParametersSchema };
type GeminiResponsePart = {
  functionResponse: {
    id?: string;
    name: string;
    response: { output: string } | { error: string };
    parts?: { inlineData: { mimeType: string; data: string } }[];
  };
};

/** For `generateContent`: `run(candidate.content.parts)` gives the parts of the next user turn. */
export function geminiTools(
  source: ToolSource,
  options?: AdapterOptions,
): ProviderTools<GeminiFunctionDeclaration, GeminiResponsePart> {
  return adapter(source, options, {
    provider: 'gemini',
    // The older `parameters` field cannot describe a free-form object, such as the input of use_tool_from_server.
    define: ({ name, description, parameters }) => ({ name, description, parametersJsonSchema: parameters }),
    callIn: ({ functionCall: call }) => (isRecord(call) ? callOf(call.id, call.name, call.args) : undefined),
    answer: (replies) =>
      replies.map(({ id, name, parts, isError }) => {
        const media = parts.filter(isMedia).map(({ mimeType, data }) => ({ inlineData: { mimeType, data } }));
        const response = isError ? { error: textOf(parts) } : { output: textOf(parts) };
        return { functionResponse: { ...(id && { id }), name, response, ...(media.length > 0 && { parts: media }) } };
      }),
  });
}
