import fc from 'fast-check';
import { expect, test } from 'vitest';
import { LineSplitter } from '../../src/rpc/line-splitter.js';
import { RpcPeer } from '../../src/rpc/peer.js';
import { RequestTable } from '../../src/rpc/request-table.js';
import { RpcError } from '../../src/rpc/rpc-error.js';

test('lines come out whole under any chunking, and each one over the limit is reported once and skipped', () => {
  const line = fc.string({ unit: fc.constantFrom('a', 'é', '😀', '\u2028', ' ', '\r'), maxLength: 12 });
  const property = fc.property(fc.array(line), fc.integer({ min: 1, max: 40 }), (lines, chunkSize) => {
    const found: unknown[] = [];
    const splitter = new LineSplitter({
      maxBytes: 16,
      onLine: (text, number) => found.push([number, text]),
      onTooLong: ({ code }) => found.push(code),
    });
    const bytes = Buffer.from(lines.join('\n'));
    for (let at = 0; at < bytes.length; at += chunkSize) splitter.push(bytes.subarray(at, at + chunkSize));
    splitter.end();
    const expected = lines.flatMap((text, index): unknown[] =>
      Buffer.byteLength(text) > 16 ? ['TOO_LARGE'] : text.trim() ? [[index + 1, text.trim()]] : [],
    );
    expect(found).toEqual(expected);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('a table finds a numeric id by its digits, prefers an exact match, and issues no id that is in use', () => {
  const table = new RequestTable<string>();
  table.set(0, 'zero');
  table.set(1, 'number');
  table.set('1', 'text');
  expect([table.get(null), table.get(''), table.nextId()]).toEqual([undefined, undefined, 2]);
  expect([table.take('1'), table.take('1'), table.take('1')]).toEqual(['text', 'number', undefined]);
  expect([table.takeAll(), table.size]).toEqual([['zero'], 0]);
});

function connectedPeers(onRequest) {
  const responses: unknown[] = [];
  const client: RpcPeer = new RpcPeer({ send: (message) => server.receive(message), onRequest, onNotification() {} });
  const send = (message) => (responses.push(message.id), client.receive(message));
  const server = new RpcPeer({ send, onRequest, onNotification() {} });
  return { client, responses };
}

test('a peer passes on results and errors', async () => {
  const { client } = connectedPeers(({ method, params }) => {
    if (method === 'echo') return params;
    throw method === 'refuse' ? new RpcError(-5, 'No.', { why: 1 }) : new Error('Broken.');
  });
  expect(await client.request('echo', { a: 1 })).toEqual({ a: 1 });
  await expect(client.request('refuse')).rejects.toMatchObject({ code: -5, message: 'No.', data: { why: 1 } });
  await expect(client.request('other')).rejects.toMatchObject({ code: -32603, message: 'Broken.' });
});

test('a cancelled request gets no response, and closing rejects open and later ones', async () => {
  const { client, responses } = connectedPeers(({ method }, signal) =>
    method === 'wait' ? new Promise((resolve) => signal.addEventListener('abort', resolve)) : {},
  );
  const controller = new AbortController();
  const cancelled = client.request('wait', {}, { signal: controller.signal });
  controller.abort(new Error('Enough.'));
  await expect(cancelled).rejects.toThrow('Enough.');
  await client.request('ping');
  expect(responses).toEqual([2]);
  const waiting = client.request('wait');
  client.close(new Error('Closed.'));
  await expect(waiting).rejects.toThrow('Closed.');
  await expect(client.request('ping')).rejects.toThrow('Closed.');
});
