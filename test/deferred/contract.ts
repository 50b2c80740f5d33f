import { expect, test } from 'vitest';
import { codeOf } from '../support/eras.js';
import { textOf } from '../support/index.js';
import { collect } from '../support/manager.js';
import { text } from '../support/puppet.js';
import { approved, defer, errorOf, shop, statesOf, wrapStore } from './support.js';

/** What deferred calls promise on every store. `openStores` gives two handles on one empty store. */
export function deferredContract(openStores) {
  async function twoReplicas(options = {}) {
    const [first, second] = await openStores();
    const scene = await shop();
    const [a, b] = await Promise.all([first, second].map((store) => scene.open({ store, tenant: 'acme', ...options })));
    return { ...scene, a, b, store: first };
  }

  test('a call is deferred on one replica, and approved and run once on another', async () => {
    const { a, b, sent } = await twoReplicas();
    const { code, deferredCall } = await errorOf(a.executeTool('refund', { amount: 5 }));
    const { id, createdAt } = deferredCall;
    const names = { server: 'shop', toolName: 'refund', originalName: 'refund' };
    const expected = {
      id,
      state: 'pending',
      ...names,
      args: { amount: 5 },
      createdAt,
      expiresAt: createdAt + 86_400_000,
    };
    expect([code, deferredCall]).toStrictEqual(['APPROVAL_REQUIRED', expected]);
    expect(await b.deferredCalls.list()).toEqual([expected]);
    expect(await errorOf(b.deferredCalls.run(id))).toMatchObject({ code, deferredCall: expected });

    await b.deferredCalls.approve(id, { by: 'lead', reason: 'Fine.' });
    expect(sent()).toEqual([]);
    const results = await Promise.all([a, b, a, b, a, b].map(({ deferredCalls }) => deferredCalls.run(id)));
    expect([...results, await a.deferredCalls.run(id)]).toEqual(Array(7).fill(text('refund 1')));
    expect(sent()).toEqual([{ amount: 5 }]);
    const decision = { approved: true, by: 'lead', reason: 'Fine.', at: expect.any(Number) };
    expect(await a.deferredCalls.get(id)).toEqual({ ...expected, state: 'completed', decision });
  });

  test('of decisions that race, one stands', async () => {
    const { a, b, sent } = await twoReplicas();
    let runs = 0;
    for (let round = 0; round < 6; round++) {
      const id = await defer(a);
      const deciding = [() => a.deferredCalls.approve(id, { by: 'a' }), () => b.deferredCalls.deny(id, { by: 'b' })];
      const settled = await Promise.allSettled((round % 2 ? deciding : deciding.reverse()).map((decide) => decide()));
      const winners = settled.flatMap((each) => (each.status === 'fulfilled' ? [each.value.decision] : []));
      expect(winners).toEqual([(await b.deferredCalls.get(id)).decision]);
      expect(await codeOf(a.deferredCalls.run(id))).toBe(winners[0].approved ? 'ok' : 'DENIED');
      runs += Number(winners[0].approved);
    }
    expect(sent()).toHaveLength(runs);
  });

  test('a watcher follows each step on another replica, and completes on close', async () => {
    const { a, b, puppet } = await twoReplicas();
    let isComplete = false;
    const lists = collect(b.deferredCalls.watch());
    b.deferredCalls.watch().subscribe({ complete: () => (isComplete = true) });
    const shows = (...states) => expect.poll(() => lists.at(-1)?.map(({ state }) => state)).toEqual(states);
    await shows();
    const [first, second] = [await defer(a), await defer(a)];
    await shows('pending', 'pending');
    await a.deferredCalls.approve(first);
    await a.deferredCalls.deny(second);
    await shows('approved', 'denied');
    const release = puppet.hold();
    const running = a.deferredCalls.run(first);
    await shows('running', 'denied');
    release();
    expect(textOf(await running)).toBe('refund 1');
    await shows('completed', 'denied');
    await b.close();
    expect(isComplete).toBe(true);
  });

  test('replicas share one bound, and ended calls make room', async () => {
    const { a, b } = await twoReplicas({ deferredCalls: { maxCalls: 10 } });
    const codes = await Promise.all([...Array(30).keys()].map((n) => codeOf([a, b][n % 2].executeTool('refund'))));
    expect(codes.map(String).sort()).toEqual([...Array(10).fill('APPROVAL_REQUIRED'), ...Array(20).fill('DENIED')]);
    const [kept, denied, run] = (await a.deferredCalls.list()).map(({ id }) => id);
    await a.deferredCalls.approve(kept);
    await a.deferredCalls.deny(denied);
    await a.deferredCalls.approve(run).then(() => a.deferredCalls.run(run));
    await defer(b);
    await defer(b);
    expect((await errorOf(b.executeTool('refund'))).message).toMatch(/Too many calls .* allows 10 calls/);
    expect(await statesOf(a)).toEqual(['approved', ...Array(9).fill('pending')]);
    expect(await codeOf(a.deferredCalls.run(run))).toBe('NOT_FOUND');
  });

  test('approving and running a call moves the same bytes with 10 waiting as with 1,000, also under a watcher', async () => {
    const [inner] = await openStores();
    let bytes = 0;
    const store = wrapStore(inner, async (method, [key, value], proceed) => {
      const answer = await proceed();
      // A manager also stores its catalogue and its names, at a time of its own.
      if (key.includes('deferred')) bytes += [key, value, answer].flat().join('').length;
      return answer;
    });
    const { open } = await shop({ store });
    async function costWith(waiting, tenant) {
      const first = await open({ tenant });
      const [plain, watched] = await Promise.all(Array.from({ length: waiting }, () => defer(first)));
      async function cost(manager, id, untilSeen = async () => {}) {
        const before = bytes;
        await manager.deferredCalls.approve(id);
        await manager.deferredCalls.run(id);
        await untilSeen();
        await manager.close();
        return bytes - before;
      }
      const alone = await cost(first, plain);
      const second = await open({ tenant });
      const lists = collect(second.deferredCalls.watch());
      await expect.poll(() => lists.at(-1)).toHaveLength(waiting);
      const stateSeen = () => lists.at(-1).find(({ id }) => id === watched).state;
      return { alone, withWatcher: await cost(second, watched, () => expect.poll(stateSeen).toBe('completed')) };
    }
    const [few, many] = [await costWith(10, 'few-'), await costWith(1000, 'many')];
    expect(many.alone).toBe(few.alone);
    // How often a watcher reads the one call depends on how the store groups its notifications.
    expect(many.withWatcher).toBeLessThan(few.withWatcher * 3);
  });

  test('large integers stay exact in the arguments and in the result', async () => {
    const { a, b, puppet } = await twoReplicas();
    const raw = [];
    for (const socket of puppet.sockets) {
      socket.on('message', (data) => raw.push(String(data)));
      const send = socket.send.bind(socket);
      socket.send = (json) => send(json.replace('"BIG"', '9876543210987654321'));
    }
    puppet.answers['tools/call'] = () => ({ content: [], structuredContent: { id: 'BIG' } });
    const id = await approved(a, { amount: 1234567890123456789n });
    expect((await b.deferredCalls.get(id)).args).toEqual({ amount: '1234567890123456789' });
    expect((await b.deferredCalls.run(id)).structuredContent).toEqual({ id: '9876543210987654321' });
    expect((await a.deferredCalls.run(id)).structuredContent).toEqual({ id: '9876543210987654321' });
    expect((await a.deferredCalls.run(id, { bigIntegers: true })).structuredContent).toEqual({
      id: 9876543210987654321n,
    });
    expect(raw.join()).toContain('"amount":1234567890123456789');
  });
}
