import { MemoryStore } from 'mcp-patchbay';
import { describe, expect, it, vi } from 'vitest';
import { raw, startRawPuppet } from '../schema/raw-integers.js';
import { collect, testManager } from '../support/manager.js';
import { text, tool } from '../support/puppet.js';

const DIGITS = '1234567890123456789';
const id = raw(DIGITS);

describe.each([
  ['by default', false, DIGITS],
  ['with bigIntegers', true, BigInt(DIGITS)],
])('%s', (_, bigIntegers, expected) => {
  it('progress, logs, notifications and questions keep their digits, and so does the answer', async () => {
    const puppet = await startRawPuppet();
    const field = { type: 'integer', default: id, maximum: id };
    const requestedSchema = { type: 'object', properties: { given: field, left: field } };
    puppet.answers['tools/call'] = async ({ _meta: { progressToken } }) => {
      puppet.notify('notifications/progress', { progressToken, progress: 1, total: id });
      puppet.notify('notifications/message', { level: 'info', data: id });
      puppet.notify('notifications/acme', { id });
      await puppet.ask('elicitation/create', { message: 'Which?', requestedSchema });
      return text('done');
    };
    const seen = [];
    const onElicitation = ({ requestedSchema: { properties } }) => {
      seen.push(properties.given.default);
      return { action: 'accept', content: { given: properties.given.default } };
    };
    const manager = testManager({ bigIntegers, onElicitation });
    await manager.connectServer('s', puppet.config());
    const logs = collect(manager.logs$);
    await manager.executeTool(
      'echo',
      {},
      {
        onProgress: ({ total }) => seen.push(total),
        onLog: ({ data }) => seen.push(data),
        onNotification: ({ params }) => seen.push(params.id),
      },
    );
    expect([...seen, logs[0].data]).toEqual(Array(5).fill(expected));
    expect(puppet.lines.at(-1)).toContain(`{"given":${DIGITS},"left":${DIGITS}}`);
  });

  it('a cached definition keeps its digits, and is checked by them', async () => {
    const inputSchema = { type: 'object', properties: { id: { enum: [id] } } };
    const puppet = await startRawPuppet({ tools: [tool('t', { inputSchema })] });
    const store = new MemoryStore();
    const first = testManager({ store });
    await first.connectServer('s', puppet.config());
    await vi.waitUntil(async () => (await store.listKeys('catalogue/')).length > 0);
    await first.close();

    const manager = testManager({ store, bigIntegers });
    await manager.connectServer('s', puppet.config({ lazy: true }));
    expect((await manager.getAllTools()).t.inputSchema.properties.id.enum).toEqual([expected]);
    await expect(manager.executeTool('t', { id: BigInt(DIGITS) + 1n })).rejects.toThrow(`([${DIGITS}])`);
    expect(puppet.connections).toBe(1);
    await manager.executeTool('t', { id: expected });
    expect(puppet.lines.at(-1)).toContain(`{"id":${DIGITS}}`);
  });
});
