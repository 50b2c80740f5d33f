import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { JSONRPCMessage } from '@modelcontextprotocol/sdk/types.js';
import { ignore } from '../support/async/waiting.js';
import { printData } from '../support/json/deep-json.js';
import { withBigInts } from '../support/json/exact-json.js';
import { isRecord } from '../support/json/json.js';
import { type Probe, step } from './probe.js';

/** How long to wait for something that must not happen. */
const WATCH_MS = 50;
/** How long a server has to answer a message that it may be unable to read. */
const SERVER_WAIT_MS = 1000;

/** `create` returns a new transport each time. All are closed afterwards. */
export type ContractCheck = (create: () => Promise<Probe>) => Promise<void>;

function demand(holds: boolean, otherwise: string): void {
  if (!holds) throw new Error(otherwise);
}

const ping = (id: string): JSONRPCMessage => ({ jsonrpc: '2.0', id, method: 'ping' });

const connected =
  (check: (probe: Probe, create: () => Promise<Probe>) => Promise<unknown>): ContractCheck =>
  async (create) => {
    const probe = await create();
    await probe.greet();
    await check(probe, create);
  };

export const connects: ContractCheck = connected((probe) => probe.request(1));

/** Every server echoes a request's id, so the ids carry the test data both ways and no special server is needed. */
export const CONTRACT_CHECKS: Record<string, ContractCheck> = {
  'Text arrives unchanged': connected((probe) => probe.request('line\nbreak\r\n "quoted" \\ {é 日本 🙂}')),

  'U+2028 does not end a message, as it does in node:readline': connected(async (probe) => {
    // The server may have this fault itself, so first check that it can read the character.
    const params = { _meta: { text: '\u2028' } };
    const isAnswered = (): boolean => probe.answersTo('outward').length > 0;
    await probe.send({ ...ping('outward'), params }).catch(ignore);
    await probe.until('the server', isAnswered, SERVER_WAIT_MS).catch(ignore);
    if (isAnswered()) await probe.request('\u2028');
  }),

  'A message that takes many reads arrives whole': connected((probe) => probe.request('日本🙂'.repeat(9000))),

  'Requests sent together are each answered once': connected(async (probe) => {
    const ids = Array.from({ length: 50 }, (_, index) => index + 1);
    await Promise.all(ids.map((id) => probe.request(id)));
    await sleep(WATCH_MS);
    demand(
      ids.every((id) => probe.answersTo(id).length === 1),
      'onmessage was given the same answer twice.',
    );
  }),

  'An error response is a message like any other': connected(async (probe) => {
    await probe.request(1, 'patchbay/no-such-method');
    await probe.request(2);
  }),

  'send() leaves its message as it was': connected(async (probe) => {
    const message = ping('kept');
    await probe.send(message);
    demand(isDeepStrictEqual(message, ping('kept')), `It became ${JSON.stringify(message)}.`);
  }),

  'close() calls onclose once, and may be repeated': connected(async (probe) => {
    await probe.close();
    await probe.until('onclose after close()', () => probe.closeCount > 0);
    await probe.close();
    await sleep(WATCH_MS);
    demand(probe.closeCount === 1, `onclose was called ${probe.closeCount} times.`);
  }),

  'send() rejects after close()': connected(async (probe) => {
    await probe.close();
    const sending = (async () => probe.transport.send(ping('late')))();
    const hasRejected = await step('send()', probe.timeout, () => sending.then(ignore, () => true));
    demand(hasRejected === true, 'It resolved, so a caller would wait for an answer that cannot come.');
  }),

  'close() works while start() is under way': async (create) => {
    const probe = await create();
    const starting = (async () => probe.transport.start())().catch(ignore);
    await probe.close();
    await step('start()', probe.timeout, () => starting);
  },

  'create() gives a new, working transport for a reconnect': connected(async (first, create) => {
    await first.close();
    const second = await create();
    demand(second.transport !== first.transport, 'It returned the same transport again.');
    await second.greet();
    await second.request(1);
  }),
};

export const keepsIntegers = (echoTool: string): ContractCheck =>
  connected(async (probe) => {
    const sent = { integers: [2n ** 53n + 1n, -(10n ** 30n) - 1n], text: '9007199254740993' };
    const { result, error } = await probe.request(1, 'tools/call', { name: echoTool, arguments: sent });
    const echoed = withBigInts(isRecord(result) ? result.structuredContent : error);
    const remedy = 'Use stringifyExactly and parseMessage from mcp-patchbay/plugin.';
    demand(isDeepStrictEqual(echoed, sent), `${printData(sent)} came back as ${printData(echoed)}. ${remedy}`);
  });

export const noticesLoss = (dropConnection: () => unknown): ContractCheck =>
  connected(async (probe) => {
    await step('dropConnection()', probe.timeout, dropConnection);
    let hasRejected = false;
    (async () => probe.transport.send(ping('lost')))().catch(() => (hasRejected = true));
    const hasFailed = (): boolean => hasRejected || probe.answersTo('lost').some(({ error }) => error);
    await probe.until('onclose, or a failed send()', () => probe.closeCount > 0 || hasFailed());
  });
