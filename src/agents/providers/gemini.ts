import { isRecord } from '../../support/json/json.js';
import { isMedia, textOf } from '../replies.js';
import type { ParametersSchema } from '../schema/index.js';
import { callOf, type ProviderFormat } from './adapter.js';

export type GeminiFunctionDeclaration = { name: string; description: string; parametersJsonSchema: ParametersSchema };
export type GeminiResponsePart = {
  functionResponse: {
    id?: string;
    name: string;
    response: { output: string } | { error: string };
    parts?: { inlineData: { mimeType: string; data: string } }[];
  };
};

export const GEMINI: ProviderFormat<GeminiFunctionDeclaration, GeminiResponsePart> = {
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
};
