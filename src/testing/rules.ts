import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { JSONRPCMessage } from '@modelcontextprotocol/sdk/types.js';
import { ignore } from '../support/async/waiting.js';
import { type Probe, step } from './probe.js';

/** How long is given to something that must not happen. */
const WATCH_MS = 50;
/** How long a server has to show that it can take a message. */
const SERVER_WAIT_MS = 1000;

/** `create` gives a new transport each time; all are closed afterwards. */
export type Rule = (create: () => Promise<Probe>) => Promise<void>;

function demand(holds: boolean, otherwise: string): void {
  if (!holds) throw new Error(otherwise);
}

const ping = (id: string): JSONRPCMessage => ({ jsonrpc: '2.0', id, method: 'ping' });

const connected =
  (check: (probe: Probe, create: () => Promise<Probe>) => Promise<unknown>): Rule =>
  async (create) => {
    const probe = await create();
    await probe.greet();
    await check(probe, create);
  };

export const connects: Rule = connected((probe) => probe.request(1));

/** Any server returns a request's id, so ids carry the test data both ways and no special server is needed. */
export const RULES: Record<string, Rule> = {
  'Text arrives unchanged': connected((probe) => probe.request('line\nbreak\r\n "quoted" \\ {é 日本 🙂}')),

  'U+2028 does not end a message, as it does in node:readline': connected(async (probe) => {
    // The server may have this fault itself, so it is first sent one that does not come back.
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

export const noticesLoss = (dropConnection: () => unknown): Rule =>
  connected(async (probe) => {
    await step('dropConnection()', probe.timeout, dropConnection);
    let hasRejected = false;
    (async () => probe.transport.send(ping('lost')))().catch(() => (hasRejected = true));
    const hasFailed = (): boolean => hasRejected || probe.answersTo('lost').some(({ error }) => error);
    await probe.until('onclose, or a failed send()', () => probe.closeCount > 0 || hasFailed());
  });
