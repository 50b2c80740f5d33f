import { WebApprovals, WebQuestions } from 'mcp-patchbay';
import { expect } from 'vitest';
import { collect } from '../support/manager.js';
import { open } from './replicas.js';
import { confirmationOf, waiting } from './support.js';

/** A way to `store` that adds its operations, and the characters of their keys and values, to `traffic`. */
export function metered(store, traffic) {
  return new Proxy(store, {
    get: (_, name) => {
      if (name === 'watch' || !store[name]) return store[name]?.bind(store);
      return async (key, ...rest) => {
        const result = await store[name](key, ...rest);
        traffic.operations++;
        traffic.bytes += key.length + ({ get: result, set: rest[0] }[name]?.length ?? 0);
        return result;
      };
    },
  });
}

export const CALLS = {
  Kind: WebApprovals,
  ask: (approvals) => approvals.requestConfirmation(confirmationOf()),
  answer: 'once',
  result: true,
};

export const QUESTIONS = {
  Kind: WebQuestions,
  ask: (questions) =>
    questions.handler(
      { message: 'Age?', requestedSchema: { type: 'object', properties: { age: { type: 'integer' } } } },
      { server: 'shop', signal: new AbortController().signal },
    ),
  answer: { action: 'accept', content: { age: 31 } },
  result: { action: 'accept', content: { age: 31 } },
};

export const atOnce = (ids, answer) => Promise.all(ids.map(answer));

export async function inTurn(ids, answer) {
  for (const id of ids) await answer(id);
}

/** Lets `count` requests wait on the replica `a`, answers them, and gives the traffic of all replicas for one answer. */
export async function trafficPerAnswer(stores, count, options = {}) {
  const { requests = CALLS, order = atOnce, answerOn = 'b', watchOn = [] } = options;
  const traffic = { bytes: 0, operations: 0 };
  const links = stores.map((store) => metered(store, traffic));
  const [a, b, c] = links.map((store) => open(requests.Kind, { store, maxPending: count }));
  const replicas = { a, b, c };
  const results = Array.from({ length: count }, (_, at) => requests.ask(a, at, links[0]));
  const ids = (await waiting(c, count)).map(({ id }) => id);
  const lists = watchOn.map((name) => collect(replicas[name].watch()));
  await Promise.all(watchOn.map((name) => waiting(replicas[name], count)));
  await a.flush();

  traffic.bytes = traffic.operations = 0;
  await order(ids, (id) => replicas[answerOn].answer(id, requests.answer));
  expect(await Promise.all(results)).toEqual(Array(count).fill(requests.result));
  await expect.poll(() => lists.flatMap((list) => list.at(-1))).toEqual([]);
  await a.flush();
  return { bytes: traffic.bytes / count, operations: traffic.operations / count };
}

/** The factor by which an answer's bytes or operations grow. `openStores` gives three handles on one empty store. */
export async function trafficGrowth(openStores, options, counts = [20, 200]) {
  const few = await trafficPerAnswer(await openStores(), counts[0], options);
  const many = await trafficPerAnswer(await openStores(), counts[1], options);
  return Math.max(many.bytes / few.bytes, many.operations / few.operations);
}
