import { isDeepStrictEqual } from 'node:util';
import type { JSONRPCMessage } from '@modelcontextprotocol/sdk/types.js';
import { PatchbayError } from '../../contracts/errors.js';
import type { Limits } from '../../contracts/limits.js';
import { ignore } from '../../support/async/waiting.js';
import { printData } from '../../support/json/deep-json.js';
import { withBigInts } from '../../support/json/exact-json.js';
import { isRecord } from '../../support/json/json.js';
import { demand, happensWithin, pause, range, step } from './steps.js';
import type { TransportProbe } from './transport-probe.js';

/** How long a server has to answer a message that may never get an answer. */
const SERVER_WAIT_MS = 1000;
/** Over one read of a pipe or socket, and under the 100 kB that Express takes by default. */
const LARGE_BYTES = 90_000;
const SMALL_LIMIT_BYTES = 40_000;
/** A transport may answer a ping by itself, but only a server answers this. */
const UNKNOWN_METHOD = 'patchbay/no-such-method';

export const AWKWARD_TEXT = 'line\nbreak\r\n "quoted" \\ {é 日本 🙂}';
export const LARGE_TEXT = '日本🙂'.repeat(LARGE_BYTES / 10);

/** Gives a new transport each time. All are closed after the rule. */
export type CreateProbe = (limits?: Partial<Limits>) => Promise<TransportProbe>;
export type TransportRule = (create: CreateProbe) => Promise<unknown>;

const connected =
  (check: (probe: TransportProbe, create: CreateProbe) => Promise<unknown>): TransportRule =>
  async (create) =>
    check(await (await create()).open(), create);

const carriesId = (id: string): TransportRule => connected((probe) => probe.request(id, UNKNOWN_METHOD));

export const FIRST_TRANSPORT_RULE = 'It connects and carries a request';
export const connects: TransportRule = connected((probe) => probe.request(1));

/**
 * These hold on any server, and start one connection at a time. Every server echoes a request's id, so the ids carry
 * the test data both ways.
 */
export const TRANSPORT_RULES: Record<string, TransportRule> = {
  'Text arrives unchanged': carriesId(AWKWARD_TEXT),

  'An id of digits stays a string': carriesId('7'),

  'U+2028 does not end a message, as it does in node:readline': connected(async (probe) => {
    // The server may have this fault itself, so first check that it can read the character.
    probe.beginSend({ id: 'outward', method: 'ping', params: { _meta: { text: '\u2028' } } });
    if (await happensWithin(SERVER_WAIT_MS, () => probe.answersTo('outward').length > 0)) await probe.request('\u2028');
  }),

  'A message that takes many reads arrives whole': carriesId(LARGE_TEXT),

  'Requests sent together are each answered once': connected(async (probe) => {
    const ids = range(50).map((index) => index + 1);
    await Promise.all(ids.map((id) => probe.request(id)));
    await pause();
    demand(
      ids.every((id) => probe.answersTo(id).length === 1),
      'onmessage was given the same answer twice.',
    );
  }),

  'An error response is a message like any other': connected(async (probe) => {
    const answer = await probe.request(1, UNKNOWN_METHOD);
    const { error, result } = answer;
    const isError = isRecord(error) && typeof error.code === 'number' && typeof error.message === 'string';
    // A stub of a server may answer every method that it does not know with an empty result.
    demand(isError || isDeepStrictEqual(result, {}), `The error for an unknown method became ${printData(answer)}.`);
    await probe.request(2);
  }),

  'send() leaves its message as it was': connected(async (probe) => {
    const ping = (): JSONRPCMessage => ({ jsonrpc: '2.0', id: 'kept', method: 'ping', params: { _meta: { a: 1 } } });
    const message = ping();
    await step('send()', probe.timeout, () => probe.transport.send(message));
    demand(isDeepStrictEqual(message, ping()), `It became ${printData(message)}.`);
  }),

  'onclose is not called while the connection is open': connected(async (probe) => {
    await probe.request(1, UNKNOWN_METHOD);
    await pause();
    await probe.request(2);
    demand(probe.closeCount === 0, 'It was called, so the host would fail the open requests and reconnect.');
  }),

  'close() calls onclose once, and may be repeated': connected(async (probe) => {
    await probe.close();
    await probe.until('onclose after close()', () => probe.closeCount > 0);
    await probe.close();
    await pause();
    demand(probe.closeCount === 1, `onclose was called ${probe.closeCount} times.`);
  }),

  'send() rejects after close()': connected(async (probe) => {
    await probe.close();
    const late = {
      request: { id: 'late', method: 'ping' },
      notification: { method: 'notifications/roots/list_changed' },
      response: { id: 'late', result: {} },
    };
    for (const [kind, message] of Object.entries(late)) {
      const sending = probe.beginSend(message);
      await probe.until('send() to reject', () => sending.state !== 'pending');
      demand(sending.state === 'rejected', `It resolved for a ${kind}, which cannot have been delivered.`);
    }
  }),

  'Nothing arrives after onclose': connected(async (probe) => {
    let countAtClose = Infinity;
    probe.transport.onclose = () => (countAtClose = Math.min(countAtClose, probe.messages.length));
    probe.beginSend({ id: 1, method: UNKNOWN_METHOD });
    await probe.close();
    await pause();
    demand(probe.messages.length <= countAtClose, 'onmessage was called later, so the connection is still open.');
  }),

  // The host makes a transport just to read its traits.
  'close() works before start()': async (create) => (await create()).close(),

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
    await second.open();
    await second.request(1);
  }),

  'One transport does not disturb another': connected(async (old, create) => {
    await old.close();
    const current = await (await create()).open();
    await old.close();
    await current.request('after the old one', UNKNOWN_METHOD);
    // A plugin that takes its connection in `create` may be refused a second one.
    const unstarted = await create().catch(ignore);
    await current.request('beside a new one', UNKNOWN_METHOD);
    await unstarted?.close();
    await current.request('after the new one', UNKNOWN_METHOD);
    demand(old.answersTo('after the old one').length === 0, 'A closed transport was given the answer of a later one.');
  }),
};

/** It is checked only with the checker's own server, since another may have a lower limit of its own. */
export const refusesLargeMessage: TransportRule = async (create) => {
  const probe = await (await create({ maxMessageBytes: SMALL_LIMIT_BYTES })).open();
  const id = 'x'.repeat(LARGE_BYTES);
  const sending = probe.beginSend({ id, method: UNKNOWN_METHOD });
  const hasEnded = (): boolean => sending.state === 'rejected' || probe.closeCount > 0;
  await happensWithin(SERVER_WAIT_MS, () => hasEnded() || probe.answersTo(id).length > 0);
  demand(
    probe.answersTo(id).every(({ error }) => isRecord(error) && error.data instanceof PatchbayError),
    `With a limit of ${SMALL_LIMIT_BYTES} bytes, onmessage was given over ${LARGE_BYTES}. The host leaves this limit to the transport.`,
  );
};

/** The rules that an option adds, each by that option's value. */
export const optionalRules = (echoTool?: string, dropConnection?: () => unknown): Record<string, TransportRule> => ({
  ...(echoTool && { 'Large integers stay exact': keepsIntegers(echoTool) }),
  ...(dropConnection && { 'A lost connection is reported': noticesLoss(dropConnection) }),
});

const keepsIntegers = (echoTool: string): TransportRule =>
  connected(async (probe) => {
    const sent = { integers: [2n ** 53n + 1n, -(10n ** 30n) - 1n], text: '9007199254740993' };
    const { result, error } = await probe.request(1, 'tools/call', { name: echoTool, arguments: sent });
    const echoed = withBigInts(isRecord(result) ? result.structuredContent : error);
    const remedy = 'Use stringifyExactly and parseMessage from mcp-patchbay/plugin.';
    demand(isDeepStrictEqual(echoed, sent), `${printData(sent)} came back as ${printData(echoed)}. ${remedy}`);
  });

const noticesLoss = (dropConnection: () => unknown): TransportRule =>
  connected(async (probe) => {
    await step('dropConnection()', probe.timeout, dropConnection);
    const sending = probe.beginSend({ id: 'lost', method: 'ping' });
    const hasFailed = (): boolean => sending.state === 'rejected' || probe.answersTo('lost').some(({ error }) => error);
    await probe.until('onclose, or a failed send()', () => probe.closeCount > 0 || hasFailed());
  });
