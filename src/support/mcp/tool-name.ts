/** The tool names that OpenAI, Anthropic, Gemini and Bedrock Converse all accept. */
export const SAFE_TOOL_NAME = /^[a-zA-Z][a-zA-Z0-9_-]{0,63}$/;
