import { anthropicTools } from 'mcp-patchbay/agents';
import { expect, it } from 'vitest';
import { textOf } from '../support/index.js';
import { collect } from '../support/manager.js';
import { tool } from '../support/puppet.js';
import { setUp } from './support.js';

it("carries an adapter's context to the confirmation and the report of each inner call", async () => {
  const asked = [];
  const confirmation = { requestConfirmation: async ({ context }) => asked.push(context) > 0 };
  const { code, manager } = await setUp({}, { confirmation });
  const events = collect(manager.calls$);
  const adapter = anthropicTools(code, { callOptions: ({ toolCallId }) => ({ context: { toolCallId } }) });
  const input = { code: 'await tools.shop.add({ a: 1, b: 2 }); await tools.shop["say-it"]()' };
  await adapter.run([{ type: 'tool_use', id: 'one', name: 'run_code', input }]);
  expect([...asked, ...events.map(({ context }) => context)]).toEqual(Array(4).fill({ toolCallId: 'one' }));
});

it('neither shows nor reaches a tool that is only for apps', async () => {
  const hidden = tool('refresh-view', { _meta: { ui: { visibility: ['app'] } } });
  const { code, valueOf, errorOf, puppet } = await setUp({}, {}, [hidden]);
  for (const args of [{}, { server: 'shop' }, { query: 'refresh view' }]) {
    expect(textOf(await code.getAllTools()[0].execute(args))).not.toContain('refresh');
  }
  expect(await valueOf('return Object.keys(tools.shop)')).not.toContain('refresh-view');
  for (const name of ['refresh-view', 'shop__refresh-view']) {
    const error = await errorOf(`await tools.shop["${name}"]()`);
    expect(error).toMatchObject({ code: 'TOOL_NOT_FOUND' });
    expect(await errorOf(`await tools.shop["${name}"]()`, { server: 'shop' })).toMatchObject({
      code: 'INVALID_CONFIG',
    });
  }
  expect((await errorOf('await tools.shop.refresh_view()')).message).not.toContain('refresh-view');
  expect(puppet.paramsOf('tools/call')).toEqual([]);
});

it("passes a long integer from one call's result to the next call, digit for digit", async () => {
  const { valueOf, puppet } = await setUp();
  const [socket] = puppet.sockets;
  const frames = [];
  socket.on('message', (frame) => frames.push(String(frame)));
  puppet.answers['tools/call'] = (_, id) =>
    new Promise(() => {
      const result = '{"content":[],"structuredContent":{"id":9007199254740993}}';
      socket.send(`{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":${result}}`);
    });
  const program = 'const { id } = await tools.shop.reply(); await tools.shop.reply({ next: id + 2n }); return id';
  expect(await valueOf(program)).toBe(9007199254740993n);
  expect(frames.at(-1)).toContain('"next":9007199254740995');
});
