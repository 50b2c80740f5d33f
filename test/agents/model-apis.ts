import { recordingEndpoint } from '../search/support.js';

// The least that each model API answers, as JSON text, so that a call's arguments can hold any digits.
// `call` is `[name, JSON text]`; without one, the model says "Done."

const quote = JSON.stringify;
const ANSWERS = {
  '/chat/completions': (id, call) => {
    const calls = call && [{ id, type: 'function', function: { name: call[0], arguments: call[1] } }];
    const message = { role: 'assistant', content: call ? null : 'Done.', tool_calls: calls };
    const choices = [{ index: 0, message, finish_reason: call ? 'tool_calls' : 'stop' }];
    const usage = { prompt_tokens: 1, completion_tokens: 1, total_tokens: 2 };
    return quote({ id, object: 'chat.completion', created: 1, model: 'm', choices, usage });
  },
  '/responses': (id, call) => {
    const item = call
      ? { type: 'function_call', call_id: id, name: call[0], arguments: call[1] }
      : { type: 'message', role: 'assistant', content: [{ type: 'output_text', text: 'Done.', annotations: [] }] };
    const usage = { input_tokens: 1, output_tokens: 1 };
    const output = [{ id: `item_${id}`, status: 'completed', ...item }];
    return quote({
      id: `resp_${id}`,
      object: 'response',
      created_at: 1,
      model: 'm',
      status: 'completed',
      output,
      usage,
    });
  },
  '/messages': (id, call) => {
    const block = call
      ? `{"type":"tool_use","id":"${id}","name":"${call[0]}","input":${call[1]}}`
      : '{"type":"text","text":"Done."}';
    const end = `"stop_reason":"${call ? 'tool_use' : 'end_turn'}","usage":{"input_tokens":1,"output_tokens":1}`;
    return `{"type":"message","id":"msg_${id}","role":"assistant","model":"m","content":[${block}],${end}}`;
  },
  '/converse': (id, call) => {
    const block = call
      ? `{"toolUse":{"toolUseId":"${id}","name":"${call[0]}","input":${call[1]}}}`
      : '{"text":"Done."}';
    const end = `"stopReason":"${call ? 'tool_use' : 'end_turn'}","usage":{"inputTokens":1,"outputTokens":1,"totalTokens":2}`;
    return `{"output":{"message":{"role":"assistant","content":[${block}]}},${end}}`;
  },
  '/api/chat': (_, call) => {
    const calls = call ? `,"tool_calls":[{"function":{"name":"${call[0]}","arguments":${call[1]}}}]` : '';
    return `{"model":"m","done":true,"message":{"role":"assistant","content":"${call ? '' : 'Done.'}"${calls}}}\n`;
  },
  ':generateContent': (_, call) => {
    const part = call ? `{"functionCall":{"name":"${call[0]}","args":${call[1]}}}` : '{"text":"Done."}';
    return `{"candidates":[{"index":0,"finishReason":"STOP","content":{"role":"model","parts":[${part}]}}]}`;
  },
};

/** An endpoint for all these APIs, whose model makes the given calls, one in each turn. */
export function modelEndpoint(calls) {
  return recordingEndpoint(({ path, body }, response, turn) => {
    const [, answer] = Object.entries(ANSWERS).find(([end]) => path.endsWith(end));
    const json = answer(`call_${turn}`, calls[turn]);
    if (!body.stream || !path.endsWith('/chat/completions')) return json;
    response.setHeader('content-type', 'text/event-stream');
    return `data: ${json.replace('"message":', '"delta":')}\n\ndata: [DONE]\n\n`;
  });
}

const FIELDS = new Set(
  'type format description nullable enum items minItems maxItems properties required minimum maximum anyOf'.split(' '),
);
const TYPES = new Set(['string', 'number', 'integer', 'boolean', 'array', 'object']);

/** What Gemini's `Schema` message cannot hold, or its API is reported to refuse. */
export function geminiFaultsIn(schema, path = '') {
  const { type, anyOf, items, properties = {}, required = [] } = schema;
  const faults = {
    'unknown field': Object.keys(schema).some((field) => !FIELDS.has(field)),
    'not one type': !anyOf && !TYPES.has(type),
    'a field beside anyOf': anyOf && Object.keys(schema).length > 1,
    'items do not go with the type': (type === 'array') !== Boolean(items),
    'properties do not go with the type': (type === 'object') !== Object.keys(properties).length > 0,
    'an unknown property is required': required.some((name) => !Object.hasOwn(properties, name)),
    'an enum not of words': schema.enum?.some((value) => type !== 'string' || typeof value !== 'string' || !value),
    'an unknown format': type === 'string' && ![undefined, 'date-time'].includes(schema.format),
  };
  const parts = [...Object.entries(properties), ...Object.entries(anyOf ?? []), ...(items ? [['items', items]] : [])];
  return [
    ...Object.keys(faults).flatMap((fault) => (faults[fault] ? `${path}: ${fault}` : [])),
    ...parts.flatMap(([name, part]) => geminiFaultsIn(part, `${path}/${name}`)),
  ];
}
