import { expect, test } from 'vitest';
import { event, startRecorder, STREAM_TYPE } from '../remote/servers.js';
import { replicaWith } from './backend.js';
import { useBrowser } from './browser.js';

const INPUT = '{"order":1001,"amount":5}';
const WORDS = '<b>Refunded.</b>';
const usage = { input_tokens: 1, output_tokens: 1 };

/** The least that each API streams for a call to `refund_order`, or for some words. */
const STREAMS = {
  anthropic: (isCall) => [
    { type: 'message_start', message: { id: 'msg', model: 'm', usage } },
    {
      type: 'content_block_start',
      index: 0,
      content_block: isCall
        ? { type: 'tool_use', id: 'call_1', name: 'refund_order', input: {} }
        : { type: 'text', text: '' },
    },
    {
      type: 'content_block_delta',
      index: 0,
      delta: isCall ? { type: 'input_json_delta', partial_json: INPUT } : { type: 'text_delta', text: WORDS },
    },
    { type: 'content_block_stop', index: 0 },
    { type: 'message_delta', delta: { stop_reason: isCall ? 'tool_use' : 'end_turn' }, usage },
    { type: 'message_stop' },
  ],
  openai(isCall) {
    const call = {
      type: 'function_call',
      id: 'item',
      call_id: 'call_1',
      name: 'refund_order',
      arguments: INPUT,
      status: 'completed',
    };
    const item = isCall ? call : { type: 'message', id: 'item' };
    return [
      { type: 'response.created', response: { id: 'resp', created_at: 1, model: 'm' } },
      { type: 'response.output_item.added', output_index: 0, item },
      ...(isCall ? [] : [{ type: 'response.output_text.delta', item_id: 'item', delta: WORDS }]),
      { type: 'response.output_item.done', output_index: 0, item },
      { type: 'response.completed', response: { usage } },
    ];
  },
};

const profileOn = useBrowser();

test.each(Object.keys(STREAMS))(
  'the chat refunds with a model of %s from the environment, and recovers from its failure',
  async (provider) => {
    const api = await startRecorder(({ body }, response) => {
      if (api.requests.length === 2) return response.writeHead(400).end('{"error":{"message":"Private detail"}}');
      response.writeHead(200, STREAM_TYPE).end(
        STREAMS[provider](!body.includes('refundId'))
          .map((part) => event(part))
          .join(''),
      );
    });
    const prefix = provider.toUpperCase();
    const replica = replicaWith({
      MODEL: `${provider}:m`,
      [`${prefix}_BASE_URL`]: api.origin,
      [`${prefix}_API_KEY`]: 'key',
    });
    await replica.start();
    const tab = await (await profileOn(replica.url))('ann');
    await tab.say('The cables were too short');
    await tab.click('#messages', 'Approve');
    await tab.shows('#chat-problem', 'The answer failed.');
    await tab.click('#chat-problem', 'Try again');
    await tab.shows('#messages', WORDS);
    await tab.call('list_orders');
    await tab.shows('#calls', '$24 ($5 refunded)');

    const offered = api.requests[0].message.tools.find(({ name }) => name === 'refund_order');
    expect(Object.keys((offered.input_schema ?? offered.parameters).properties)).toEqual(['order', 'amount']);
    expect(api.requests).toHaveLength(3);
  },
  180_000,
);
