import { expect, test } from 'vitest';
import { startMcpServer } from '../remote/servers.js';
import { textOf } from '../support/index.js';
import { startBackend } from './backend.js';

const SLOW = 180_000;
const hasNotes = ({ body }) => body.some(({ server }) => server === 'notes');

test(
  'a login, an approval and a question each start on one replica and end on the other; a purge ends all',
  async () => {
    const { as, remote, replicas, scan } = await startBackend();
    const [ann, bob] = [as('ann@example.com'), as('bob')];
    await ann.sendToBoth('GET', '/tools');
    await bob.send('GET', (await bob.beginLogin()).callback);

    const login = await ann.beginLogin();
    expect((await bob.send('GET', login.callback)).status).toBe(401);
    const completed = await ann.sendAvoiding(login.replica, 'GET', login.callback);
    expect([completed.status, completed.replica === login.replica]).toEqual([303, false]);
    expect((await ann.send('GET', login.callback)).status).toBe(401);
    await expect.poll(async () => (await ann.sendToBoth('GET', '/tools')).map(hasNotes)).toEqual([true, true]);

    /** Starts a call on replica 0, and resolves once the proxy has passed it on. */
    async function callOnFirst(tool, args) {
      while ((await ann.send('GET', '/health')).replica !== '1');
      const call = ann.send('POST', `/tools/${tool}`, args);
      await expect
        .poll(async () =>
          (await fetch(`${replicas[0].url}/approvals`, { headers: { cookie: 'user=ann@example.com' } })).json(),
        )
        .toHaveLength(1);
      return { call, approval: await ann.waitingIn('/approvals') };
    }
    const echo = await callOnFirst('notes__echo', { text: 'approved' });
    expect((await bob.sendToBoth('GET', '/approvals')).map(({ body }) => body)).toEqual([[], []]);
    expect((await bob.send('POST', `/approvals/${echo.approval.id}`, { answer: 'once' })).status).toBe(404);
    const approved = await ann.sendAvoiding('0', 'POST', `/approvals/${echo.approval.id}`, { answer: 'always' });
    expect([approved.status, approved.replica, (await echo.call).replica]).toEqual([204, '1', '0']);
    expect(textOf((await echo.call).body)).toBe('approved');

    const asking = await callOnFirst('trigger-elicitation-request', {});
    await ann.send('POST', `/approvals/${asking.approval.id}`, { answer: 'once' });
    const { id } = await ann.waitingIn('/questions');
    const answered = await ann.sendAvoiding('0', 'POST', `/questions/${id}`, {
      action: 'accept',
      content: { name: 'Answered' },
    });
    expect([answered.status, answered.replica, (await asking.call).replica]).toEqual([204, '1', '0']);
    expect(textOf((await asking.call).body)).toContain('Answered');

    const tokens = [...remote.auth.accessTokens.keys(), ...remote.auth.refreshTokens.keys()];
    const everything = (await scan()).join('\n') + replicas.map(({ output }) => output).join('');
    expect([tokens.length, tokens.filter((token) => everything.includes(token))]).toEqual([4, []]);
    expect(replicas[0].output).toContain(
      '{"tenant":"ann@example.com","server":"notes","toolName":"notes__echo","outcome":"ok"}',
    );

    const waiting = await callOnFirst('get-sum', { a: 1, b: 2 });
    expect((await ann.sendAvoiding('0', 'DELETE', '/account')).status).toBe(204);
    expect((await scan()).filter((line) => !/^\S*(bob|record:(catalogue|names|tenant-purged)\/)/.test(line))).toEqual(
      [],
    );
    expect((await waiting.call).body.code).toBe('CLOSED');
    expect([...remote.auth.refreshTokens.values()]).toEqual([remote.auth.logins[0]]);
    expect((await bob.sendToBoth('GET', '/tools')).map(hasNotes)).toEqual([true, true]);
    expect((await ann.sendToBoth('GET', '/tools')).map(hasNotes)).toEqual([false, false]);
  },
  SLOW,
);

test(
  'the replicas share the rate limit, guard what users add, and leave no waiting call when they stop',
  async () => {
    const { as, replicas, scan } = await startBackend({ env: { REQUESTS_PER_MINUTE: '3' } });
    const [ann, bob, untrusted] = [as('ann'), as('bob'), await startMcpServer()];
    const statuses = [];
    for (const user of [ann, ann, ann, ann, bob])
      statuses.push((await user.send('POST', '/tools/echo', { message: 'hi' })).status);
    expect(statuses).toEqual([200, 200, 200, 429, 200]);

    await ann.send('PUT', '/servers/internal', { url: untrusted.url });
    const refusals = async () =>
      (await ann.sendToBoth('POST', '/servers/internal/login')).map(({ body }) => body.error);
    await expect.poll(refusals).toEqual([0, 1].map(() => expect.stringContaining('The guard does not allow')));
    expect(untrusted.requests).toEqual([]);

    const call = bob.send('POST', '/tools/get-sum', { a: 1, b: 2 }).catch(() => {});
    await bob.waitingIn('/approvals');
    await Promise.all([call, ...replicas.map((replica) => replica.kill('SIGTERM'))]);
    expect((await scan()).filter((line) => /pending-|pool-manager/.test(line))).toEqual([]);
  },
  SLOW,
);
