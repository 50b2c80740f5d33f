import { isDeepStrictEqual } from 'node:util';
import { NotDeliveredError } from '../../contracts/errors.js';
import type { PluginTransport } from '../../contracts/transport.js';
import { ignore } from '../../support/async/waiting.js';
import { isRecord } from '../../support/json/json.js';
import { HELD_METHOD, type ScriptedServer, type ServerEnd } from './scripted-server.js';
import { demand, pause, range, shown, step } from './steps.js';
import { answersIn, type Message, type Sending, type TransportProbe } from './transport-probe.js';
import { AWKWARD_TEXT, type CreateProbe, LARGE_TEXT, refusesLargeMessage } from './transport-rules.js';

const LOG = 'notifications/message';
const PROGRESS = 'notifications/progress';
const ROOTS_CHANGED = 'notifications/roots/list_changed';
const TOOLS_CHANGED = 'notifications/tools/list_changed';

/** What a careless copy loses: unknown members, `_meta`, and values that are falsy or empty. */
const PAYLOAD = {
  _meta: { 'example.com/trace': 'abc' },
  text: AWKWARD_TEXT,
  nested: { list: [1.5, '2', null, {}], none: null, no: false, zero: 0, empty: '', date: '2025-01-01T00:00:00.000Z' },
};

type ScriptedRule = (create: CreateProbe, server: ScriptedServer) => Promise<unknown>;

/** A request that has reached the server and has no answer yet. */
interface HeldRequest {
  readonly probe: TransportProbe;
  readonly sending: Sending;
  readonly end: ServerEnd;
  /** The id that the server saw. A transport that multiplexes may have replaced the probe's, which is 1. */
  readonly id: unknown;
}

async function hold(create: CreateProbe, server: ScriptedServer): Promise<HeldRequest> {
  const probe = await (await create()).open();
  const earlier = server.received(HELD_METHOD);
  const find = (): Message | undefined => server.received(HELD_METHOD).find((each) => !earlier.includes(each));
  const sending = probe.beginSend({ id: 1, method: HELD_METHOD, params: {} });
  await probe.until('a request to reach the server', () => find() !== undefined);
  const request = find()!;
  return { probe, sending, id: request.id, end: server.ends.find(({ messages }) => messages.includes(request))! };
}

const duringRequest =
  (check: (held: HeldRequest, server: ScriptedServer) => Promise<unknown>): ScriptedRule =>
  async (create, server) =>
    check(await hold(create, server), server);

/** A transport may add members, as for tracing, but must not lose or change one. */
function demandIntact(arrived: unknown, sent: unknown, path = 'message'): void {
  if (isRecord(sent) && isRecord(arrived)) {
    for (const [name, value] of Object.entries(sent)) demandIntact(arrived[name], value, `${path}.${name}`);
  } else if (!isDeepStrictEqual(arrived, sent)) {
    throw new Error(`${path} was sent as ${shown(sent)}, and arrived as ${shown(arrived)}.`);
  }
}

const given = (probe: TransportProbe, method: string): Message[] =>
  probe.messages.filter(isRecord).filter((message) => message.method === method);

const reachesServer =
  (...messages: { id?: number; method: string; params: object }[]): ScriptedRule =>
  async (create, server) => {
    const probe = await (await create()).open();
    for (const { method, params, ...rest } of messages) {
      await probe.send({ ...rest, method, params });
      await probe.until(`"${method}" to reach the server`, () => server.received(method).length > 0);
      demandIntact(server.received(method)[0], { method, params });
    }
  };

const answerArrives = (outcome: Message): ScriptedRule =>
  duringRequest(async ({ probe, end, id }) => {
    await end.send({ id, ...outcome });
    demandIntact(await probe.answerTo(1, HELD_METHOD), outcome);
  });

const progressOf = (progress: number): Message => ({ method: PROGRESS, params: { progressToken: 1, progress } });

function demandInOrder(messages: Message[], count: number): void {
  const order = messages.map(({ params }) => isRecord(params) && params.progress);
  demand(isDeepStrictEqual(order, range(count)), `Of ${count} numbered messages, these came: ${order.join(', ')}.`);
}

/** These need the checker's own server, to see what arrives there and to send what no ordinary server can be made to. */
export const SCRIPTED_RULES: Record<string, ScriptedRule> = {
  'A message over limits.maxMessageBytes is refused': refusesLargeMessage,

  'Requests reach the server unchanged': reachesServer(
    { id: 1, method: 'ping', params: {} },
    { id: 2, method: 'patchbay/other', params: PAYLOAD },
  ),

  'Notifications reach the server unchanged': reachesServer({ method: ROOTS_CHANGED, params: PAYLOAD }),

  'A cancellation reaches the server': duringRequest(async ({ probe, id }, server) => {
    const method = 'notifications/cancelled';
    await probe.send({ method, params: { requestId: 1 } });
    await probe.until(`"${method}" to reach the server`, () => server.received(method).length > 0);
    demandIntact(server.received(method)[0], { params: { requestId: id } });
  }),

  'Messages reach the server once each, and in order': async (create, server) => {
    const probe = await (await create()).open();
    // One after another, since HTTP keeps no order among requests that are under way together.
    for (const index of range(10)) await probe.send(progressOf(index));
    await probe.until('ten notifications to reach the server', () => server.received(PROGRESS).length >= 10);
    await pause();
    demandInOrder(server.received(PROGRESS), 10);
  },

  'A result arrives unchanged': answerArrives({ result: PAYLOAD }),

  'A large result arrives whole': answerArrives({ result: { text: LARGE_TEXT.repeat(8) } }),

  'An error arrives with its code, message and data': answerArrives({
    error: { code: -32042, message: AWKWARD_TEXT, data: PAYLOAD },
  }),

  "The server's notifications arrive unchanged": duringRequest(async ({ probe, end, id }) => {
    const notification = { method: LOG, params: { level: 'info', data: PAYLOAD, _meta: PAYLOAD._meta } };
    await end.send(notification, id);
    await probe.until(`"${LOG}"`, () => given(probe, LOG).length > 0);
    demandIntact(given(probe, LOG)[0], { ...notification, id: undefined });
  }),

  'A notification arrives while no request is open': duringRequest(async ({ probe, end, id }) => {
    await end.send({ id, result: {} });
    await probe.answerTo(1, HELD_METHOD);
    // Sent again and again, since an HTTP server drops it until the client has opened its stream.
    await probe.until(`"${TOOLS_CHANGED}"`, async () => {
      await end.send({ method: TOOLS_CHANGED });
      return given(probe, TOOLS_CHANGED).length > 0;
    });
  }),

  "The server's requests arrive, and their responses go back": duringRequest(async ({ probe, end, id: openId }) => {
    const method = 'roots/list';
    const refusal = { error: { code: -32603, message: 'Refused', data: PAYLOAD } };
    // Each side numbers its own requests, so the server may use the id of one that is open.
    for (const [index, id] of [0, openId, '7'].entries()) {
      const outcome = id === '7' ? refusal : { result: PAYLOAD };
      await end.send({ id, method, params: PAYLOAD }, openId);
      await probe.until(`the server's request ${shown(id)}`, () => given(probe, method).length > index);
      const request = given(probe, method)[index]!;
      demandIntact(request, { params: PAYLOAD });
      await probe.send({ id: request.id, ...outcome });
      await probe.until(`the response to request ${shown(id)}`, () => answersIn(end.messages, id).length > 0);
      demandIntact(answersIn(end.messages, id)[0], outcome);
    }
    await end.send({ id: openId, result: {} });
    await probe.answerTo(1, HELD_METHOD);
  }),

  "The server's messages arrive once each, and in order": duringRequest(async ({ probe, end, id }) => {
    for (const index of range(20)) await end.send(progressOf(index), id);
    await end.send({ id, result: {} });
    const answer = await probe.answerTo(1, HELD_METHOD);
    // The host drops progress that comes after the response.
    const earlier = probe.messages.slice(0, probe.messages.indexOf(answer));
    demandInOrder(
      given(probe, PROGRESS).filter((message) => earlier.includes(message)),
      20,
    );
  }),

  'A slow request does not hold up another': duringRequest(({ probe }) => probe.request(2, 'patchbay/other')),

  'Two open transports each get their own answers': async (create, server) => {
    const both = [await hold(create, server), await hold(create, server)];
    for (const [index, { end, id }] of both.entries()) await end.send({ id, result: { index } });
    for (const [index, { probe }] of both.entries()) {
      demandIntact(await probe.answerTo(1, HELD_METHOD), { result: { index } });
    }
  },

  'A request that reached the server is not called undelivered or sent again': async (create, server) => {
    for (const closer of ['probe', 'end'] as const) {
      const held = await hold(create, server);
      const count = server.received(HELD_METHOD).length;
      await held[closer].close();
      await pause();
      const failures = held.probe.answersTo(1).map(({ error }) => isRecord(error) && error.data);
      demand(
        ![held.sending.error, ...failures].some((error) => error instanceof NotDeliveredError),
        'It failed with a NotDeliveredError when the connection closed, so the host would run a tool twice.',
      );
      demand(server.received(HELD_METHOD).length === count, 'It was sent again, which would run a tool twice.');
    }
  },

  'A request fails when the server closes the connection': duringRequest(async ({ probe, sending, end }) => {
    // A transport that has a stream for each request may try to resume it for a long time.
    if ((probe.transport as PluginTransport).hasPerRequestStream) return;
    await end.close();
    const hasFailed = (): boolean =>
      probe.closeCount > 0 || sending.state === 'rejected' || probe.answersTo(1).length > 0;
    await probe.until('onclose, or a failure of the request', hasFailed);
  }),

  'A transport that is closed as it starts stays closed': async (create) => {
    const probe = await create();
    const starting = (async () => probe.transport.start())().catch(ignore);
    await probe.close();
    await step('start()', probe.timeout, () => starting);
    const sending = probe.beginSend({ method: ROOTS_CHANGED });
    await probe.until('send() to reject', () => sending.state !== 'pending');
    demand(sending.state === 'rejected', 'It connected after close(), and send() resolved.');
  },

  'close() ends the connection at the server': async (create, server) => {
    await (await create()).close();
    const probe = await (await create()).open();
    await probe.close();
    await probe.until("onclose of the server's transport", () => server.ends.every(({ isClosed }) => isClosed));
  },
};
